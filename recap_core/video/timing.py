"""The steady frame rate that stands for a typed number, or for a file's own timing."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil

import numpy as np

from ..errors import check_range
from ..geometry import FPS

MAX_FPS = 1000
RATE_TOLERANCE = 2e-4  # relative: 23.98 stands for 24000/1001, but 24 does not
NTSC = [Fraction(1000 * rate, 1001) for rate in (24, 30, 48, 60, 120)]
FASTEST = 240  # above this, an uneven video's "rate" is only the tick of its clock
STRAY = 0.3  # of a frame: how far rounded or jittering times may lie from a steady beat
STRETCH = 8  # frames: enough to even out a recorder's jitter, and few enough to fit in a short movement
BUSY = 0.75  # of the quickest stretch's rate
SLIDES = 8  # frames a second, below which every frame is a sight of its own
CLOSE = 0.02


def exact_rate(fps: Fraction | float) -> Fraction:
    """The rate that a typed number stands for."""
    check_range("The frame rate", float(fps), 1 / MAX_FPS, MAX_FPS)
    if isinstance(fps, Fraction):
        return fps
    return next((rate for rate in NTSC if abs(rate / fps - 1) < RATE_TOLERANCE), Fraction(fps).limit_denominator(1001))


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
