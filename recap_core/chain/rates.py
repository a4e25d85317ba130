"""Frame rates, and taking a video from one to another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, pairwise, repeat
from math import ceil

from torch import Tensor

from ..errors import check_range
from .cuts import is_cut

MAX_FPS = 1000
RATE_TOLERANCE = 2e-4  # relative: 23.98 stands for 24000/1001, but 24 does not
NTSC = [Fraction(1000 * rate, 1001) for rate in (24, 30, 48, 60, 120)]

Interpolator = Callable[[Tensor, Tensor, Sequence[float]], Iterable[Tensor]]
"""From two neighbouring frames, `[height, width, 3]` in 0..1: one for each time between 0 and 1."""


def exact_rate(fps: Fraction | float) -> Fraction:
    """The rate that a typed number stands for."""
    check_range("The frame rate", float(fps), 1 / MAX_FPS, MAX_FPS)
    if isinstance(fps, Fraction):
        return fps
    return next((rate for rate in NTSC if abs(rate / fps - 1) < RATE_TOLERANCE), Fraction(fps).limit_denominator(1001))


def retimed(frames: Iterable[Tensor], step: Fraction, count: int, interpolate: Interpolator) -> Iterator[Tensor]:
    """`count` frames, `step` of the old ones apart. The frame before a cut is held, and so is the last."""
    done = 0
    for index, (frame, following) in enumerate(pairwise(chain(frames, [None]))):
        assert frame is not None
        due = count if following is None else min(count, ceil((index + 1) / step))
        times, done = [float(number * step - index) for number in range(done, due)], due
        if times and times[0] == 0:
            yield frame
            del times[0]
        if times and following is not None and not is_cut(frame, following):
            yield from interpolate(frame, following, times)
        else:
            yield from repeat(frame, len(times))
