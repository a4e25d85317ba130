"""What is exported, and what it is to become."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..errors import RecapError, check_range
from ..video.reader import VideoReader
from ..video.timing import exact_rate

MAX_SIDE = 8192


@dataclass(frozen=True)
class Source:
    width: int
    height: int
    fps: Fraction
    frame_count: int
    frames: Callable[[], Iterable[np.ndarray]]  # each `[height, width, 3]`, of bytes or of floats in 0..1
    video: VideoReader | None = None  # the file, whose packets or planes may be taken as they are

    @classmethod
    def of_video(cls, video: VideoReader) -> "Source":
        return cls(video.width, video.height, video.fps, video.frame_count, lambda: video, video)


@dataclass(frozen=True)
class Result:
    width: int
    height: int
    fps: Fraction
    frame_count: int

    @classmethod
    def of(cls, source: Source, fps: Fraction | float | None = None, scale: float = 1) -> "Result":
        """As long as the source, to the nearest frame."""
        check_range("The scale", scale, 0, MAX_SIDE)
        width, height = (round(side * scale) for side in (source.width, source.height))
        if not 2 <= min(width, height) <= max(width, height) <= MAX_SIDE:
            raise RecapError(f"The result would be {width}x{height}; a side can be 2 to {MAX_SIDE}. Change the scale.")
        rate = exact_rate(source.fps if fps is None else fps)
        return cls(width, height, rate, max(1, round(source.frame_count * rate / source.fps)))

    def is_like(self, source: Source) -> bool:
        return (self.width, self.height, self.fps) == (source.width, source.height, source.fps)
