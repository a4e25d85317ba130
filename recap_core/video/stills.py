"""Image files as a browser shows them, and fitting an image to a frame."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ..errors import RecapError
from ..geometry import FPS

BACKDROP = 128  # the grey behind transparent pixels
ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # the further frames of a camera's JPEG or a TIFF are no clip
# Pillow brings these PNGs' pixels to 8 bits, but not the colour that they name as transparent.
KEY_SCALES = {"L;2": 85, "L;4": 17, "RGB;16B": 1 / 256}

Frames = Iterable[np.ndarray]
"""`[height, width, 3 or 4]` bytes at 16 a second, which can be gone through twice: a list or a `VideoReader`."""


@contextmanager
def open_image(source: Path | BinaryIO, name: str) -> Iterator[Image.Image]:
    try:
        with Image.open(BytesIO(source.getvalue()) if isinstance(source, BytesIO) else source) as stored:
            key = stored.info.get("transparency")
            scale = KEY_SCALES.get(str(stored.tile[0][3])) if stored.format == "PNG" else None
            if key and scale and np.max(key) * scale < 256:  # or Pillow has done so, as it does for grey from 13 on
                scaled = (np.array(key) * scale).astype(int).tolist()
                stored.info["transparency"] = tuple(scaled) if isinstance(key, tuple) else scaled
            yield stored
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError) as error:
        raise RecapError(f"{name} cannot be read as an image: {error}") from error


def upright(stored: Image.Image) -> np.ndarray:
    """As RGBA bytes in sRGB."""
    image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip
        grey = np.asarray(image)
        alpha = 255 * (grey != image.info.get("transparency", -1))
        image = Image.fromarray(np.dstack([grey >> 8, alpha]).astype(np.uint8))
    elif image.mode == "F":  # grey from 0 to 1, which Pillow would take as 0 to 255
        image = image.point(lambda level: level * 255 + 0.5)
    shown = np.array(image.convert("RGBA"))
    if profile := stored.info.get("icc_profile"):
        inks = image if image.mode == "CMYK" else image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
        with suppress(ImageCms.PyCMSError):  # browsers, too, pass over a profile that is damaged or does not fit
            shown[..., :3] = ImageCms.profileToProfile(
                inks, BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
    return shown


def read_image(path: Path) -> np.ndarray:
    """An image file as upright RGBA bytes."""
    with open_image(path, path.name) as stored:
        return upright(stored)


def read_frames(path: Path, fps: int = FPS) -> Frames:
    """An image or a clip, whichever the file holds."""
    from .reader import VideoReader  # PyAV is needed only here

    try:
        with open_image(path, path.name) as stored:
            if stored.format not in (*ANIMATED, "MPEG"):  # Pillow recognises the last, but cannot decode it
                return [upright(stored)]
    except RecapError as error:
        if not isinstance(error.__cause__, UnidentifiedImageError | FileNotFoundError):
            raise
    return VideoReader(path, fps)


def cover(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Scale to fill the size, and crop what sticks out evenly on both sides."""
    return np.array(ImageOps.fit(Image.fromarray(image), (width, height), Image.Resampling.LANCZOS))


def opaque(image: np.ndarray) -> np.ndarray:
    if image.shape[2:] == (3,):
        return image
    backdrop = Image.new("RGBA", image.shape[1::-1], (BACKDROP, BACKDROP, BACKDROP, 255))
    return np.array(Image.alpha_composite(backdrop, Image.fromarray(image).convert("RGBA")).convert("RGB"))
