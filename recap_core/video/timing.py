"""The steady frame rate that stands for a file's own timing."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil

import numpy as np

from ..geometry import FPS

FASTEST = 240  # above this, an uneven video's "rate" is only the tick of its clock
STRAY = 0.3  # of a frame: how far rounded or jittering times may lie from a steady beat
STRETCH = 8  # frames: enough to even out a recorder's jitter, and few enough to fit in a short movement
BUSY = 0.75  # of the quickest stretch's rate
SLIDES = 8  # frames a second, below which every frame is a sight of its own
CLOSE = 0.02


def steady_rate(times: np.ndarray, rates: Sequence[Fraction]) -> Fraction:
    """The first of the stated `rates` whose beat the frames keep, or else their rate while things move.

    `times` are in seconds, rising from 0. A screen recording's average counts its pauses, and a browser's
    recording states nothing but its clock.
    """
    if len(times) < 2:
        return next((rate for rate in rates if rate <= FASTEST), Fraction(FPS))
    for rate in rates:
        beats = times * float(rate)
        steps = np.diff(beats.round())
        if abs(beats - beats.round()).max() <= STRAY and steps.min() == 1 and (rate <= FASTEST or steps.max() == 1):
            return rate
    stretch = min(STRETCH, len(times) - 1)
    paces = stretch / (times[stretch:] - times[:-stretch])
    pace = min(FASTEST, float(np.median(paces[paces >= BUSY * paces.max()])))
    if pace < SLIDES:
        return Fraction(min(FPS, ceil(1 / np.diff(times).min())))
    return max((rate for rate in rates if abs(rate / pace - 1) <= CLOSE), default=Fraction(round(pace)))
