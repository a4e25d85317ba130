"""A GIF, PNG, WebP or AVIF as frames with their own times. Pillow knows their timing and transparency best."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import RecapError
from ..geometry import FPS
from .stills import ANIMATED, opaque, open_image, upright
from .timing import steady_rate

TOO_SHORT, UNTIMED = 10, 100  # milliseconds: browsers show a frame that states the first or less for the second


class Animation:
    """It offers what a `Track` does. A file of one image is a video of one frame."""

    origin, turned = Fraction(0), False

    def __init__(self, source: Path | BinaryIO, name: str) -> None:
        self._open = partial(open_image, source, name)
        with self._open() as stored:
            self.size = self.stored_size = upright(stored).shape[1::-1]
            stays = [_stays(frame) for frame in _frames(stored)]
        self._ends = list(accumulate(stays)) if len(stays) > 1 else [Fraction(1, FPS)]
        self.length = self._ends[-1]
        self.rate = steady_rate(np.array([0, *self._ends[:-1]], float), (len(stays) / self.length, 1 / min(stays)))

    def timed(self, since: Fraction, planes: bool) -> Iterator[tuple[Callable[[], np.ndarray], Fraction]]:
        with self._open() as stored:
            for frame, end in zip(_frames(stored), self._ends, strict=True):
                yield lambda frame=frame: opaque(upright(frame)), end  # type: ignore[misc]


def is_animation(source: Path | BinaryIO, name: str) -> bool:
    try:
        with open_image(source, name) as stored:
            return stored.format in ANIMATED
    except RecapError as error:
        if isinstance(error.__cause__, UnidentifiedImageError):
            return False
        raise


def _frames(stored: Image.Image) -> Iterator[Image.Image]:
    """A PNG may begin with a poster for programs that cannot animate it."""
    for number in range(bool(stored.info.get("default_image")), getattr(stored, "n_frames", 1)):
        stored.seek(number)
        stored.load()  # only now is the frame's duration known
        yield stored


def _stays(frame: Image.Image) -> Fraction:
    milliseconds = Fraction(frame.info.get("duration") or 0).limit_denominator(1000)
    return (milliseconds if milliseconds > TOO_SHORT else Fraction(UNTIMED)) / 1000
