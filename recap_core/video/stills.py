"""Still and animated image files as upright RGBA bytes, and fitting them to a frame."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from ..errors import RecapError
from ..geometry import FPS

BACKDROP = 128  # the grey behind transparent pixels
ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # the further frames of a camera's JPEG or a TIFF are no clip
UNTIMED = 100  # milliseconds for a frame that states none, as in browsers

Frames = Iterable[np.ndarray]
"""`[height, width, 3 or 4]` bytes at 16 a second, which can be gone through twice: a list or a `VideoReader`."""


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as stored:
            yield stored
    except (OSError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise RecapError(f"{path.name} cannot be read as an image: {error}") from error


def _upright(stored: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "F":  # grey from 0 to 1, which Pillow would take as 0 to 255
        image = image.point(lambda level: level * 255 + 0.5)
    return np.array(image.convert("RGBA"))


def read_image(path: Path) -> np.ndarray:
    """An image file as upright RGBA bytes."""
    with _opened(path) as stored:
        return _upright(stored)


@dataclass(frozen=True)
class _Animation:
    """An animated image file, with its transparency, at 16 frames a second."""

    path: Path

    def __iter__(self) -> Iterator[np.ndarray]:
        shown = milliseconds = 0
        with _opened(self.path) as stored:
            for frame in ImageSequence.Iterator(stored):
                image = _upright(frame)  # first, because a frame's duration is known once it is decoded
                milliseconds += frame.info.get("duration") or UNTIMED
                due = max(1, int(milliseconds * FPS / 1000 + 0.5))
                yield from repeat(image, due - shown)
                shown = due


def read_frames(path: Path) -> Frames:
    """An image or a clip, whichever the file holds."""
    from .reader import VideoReader  # PyAV is needed only here

    try:
        with _opened(path) as stored:
            if stored.format in ANIMATED and getattr(stored, "is_animated", False):
                return _Animation(path)
            if stored.format != "MPEG":  # which Pillow recognises, but cannot decode
                return [_upright(stored)]
    except RecapError as error:
        if not isinstance(error.__cause__, UnidentifiedImageError | FileNotFoundError):
            raise
    return VideoReader(path, FPS)


def cover(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Scale to fill the size, and crop what sticks out evenly on both sides."""
    return np.array(ImageOps.fit(Image.fromarray(image), (width, height), Image.Resampling.LANCZOS))


def opaque(image: np.ndarray) -> np.ndarray:
    if image.shape[2:] == (3,):
        return image
    backdrop = Image.new("RGBA", image.shape[1::-1], (BACKDROP, BACKDROP, BACKDROP, 255))
    return np.array(Image.alpha_composite(backdrop, Image.fromarray(image).convert("RGBA")).convert("RGB"))
