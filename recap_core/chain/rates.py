"""Taking a video from one frame rate to another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, pairwise, repeat
from math import ceil

from torch import Tensor

from .cuts import is_cut

Interpolator = Callable[[Tensor, Tensor, Sequence[float]], Iterable[Tensor]]
"""From two neighbouring frames, `[height, width, 3]` in 0..1: one for each time between 0 and 1."""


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
