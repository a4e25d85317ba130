"""Any video file as a browser shows it: a stream of upright RGB frames, with square pixels and at a steady rate."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from copy import copy
from fractions import Fraction
from itertools import repeat
from math import ceil
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from av.container import InputContainer

from ..errors import RecapError
from .animation import Animation, is_animation
from .formats import Frame
from .track import Track, open_video

ROUNDING = Fraction(1, 1000)  # seconds: MKV and WebM stamp their frames no finer


class VideoReader:
    """Iterate it, as often as you like, for `[height, width, 3]` bytes.

    A frame is repeated or dropped where the file's timing strays from `fps`, which by default is the file's own
    rate. `trim` is a start on the file's clock and a duration, in seconds; a duration of 0 runs to the end.
    """

    def __init__(
        self, source: Path | BinaryIO, fps: Fraction | int | None = None, trim: tuple[float, float] = (0, 0)
    ) -> None:
        if isinstance(source, Path) and not source.is_file():
            raise RecapError(f"There is no file at {source}.")
        self._source = source
        self.name = source.name if isinstance(source, Path) else "The video"
        self._track = track = (Animation if is_animation(source, self.name) else Track)(source, self.name)
        (self.width, self.height), self.stored_size = track.size, track.stored_size
        self.fps = Fraction(fps or track.rate)
        self._begin = self._next_frame_time(trim[0]) if trim[0] else Fraction(0)
        self._end = min(track.length, self._next_frame_time(sum(trim))) if trim[1] else track.length
        if any(trim) and (self._end - self._begin) * track.rate < Fraction(1, 2):
            raise RecapError(f"{self.name} lasts {float(track.length):.2f} s, and the trim leaves no frame of it.")

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.read(0)

    @property
    def frame_count(self) -> int:
        """How many there are, found without decoding."""
        return self._due(self._end)

    @property
    def start_time(self) -> Fraction:
        """Seconds on the file's own clock, which its sound shares, at the first frame."""
        return self._track.origin + self._begin

    @property
    def turned(self) -> bool:
        """Whether the container asks for its frames to be rotated or mirrored."""
        return self._track.turned

    def part(self, begin: float, end: float | None = None) -> "VideoReader":
        """What lies between two times, counted from this reader's first frame. An end past its own is its own."""
        part, clock = copy(self), float(self.start_time)
        part._begin = self._next_frame_time(clock + begin) if begin else self._begin
        part._end = self._end if end is None else min(self._end, self._next_frame_time(clock + end))
        if (part._end - part._begin) * self._track.rate < Fraction(1, 2):
            span = f"from {begin:g} s" + ("" if end is None else f" to {end:g} s")
            raise RecapError(f"{self.name} lasts {float(self._end - self._begin):.2f} s, and has no frame {span}.")
        return part

    def read(self, start: int) -> Iterator[np.ndarray]:
        """The frames from number `start` on. Decoding begins at the key frame before it."""
        return self._read(start, planes=False)

    def planes(self) -> Iterator[Frame]:
        """For an `Encoder`. What is in BT.709 already does not pass through 8-bit RGB."""
        return self._read(0, planes=True)

    def _read(self, start: int, planes: bool) -> Iterator[Any]:
        shown, last = start, self._end if self._end < self._track.length else None
        for draw, until in self._track.timed(self._begin + start / self.fps, planes):
            due = self._due(until if last is None else min(until, last))
            if due > shown and until > self._begin + ROUNDING:
                yield from repeat(draw(), due - shown)
                shown = due
            if last is not None and until >= last:
                return

    def open(self) -> AbstractContextManager[InputContainer]:
        """The whole file, for its packets."""
        return open_video(self._source, self.name)

    def _due(self, seconds: Fraction) -> int:
        return max(1, int((seconds - self._begin) * self.fps + Fraction(1, 2)))

    def _next_frame_time(self, clock: float) -> Fraction:
        rate = self._track.rate
        return max(0, ceil((Fraction(clock) - self._track.origin - ROUNDING) * rate)) / rate
