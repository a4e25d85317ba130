"""Pictures and clips of any size as the latents that a video starts from."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from torch import Tensor

from .errors import RecapError
from .geometry import FPS, FRAMES_PER_LATENT, frames_in, latent_frame_of
from .request import Request
from .vae.layers import Carry
from .vae.tiny import MARK
from .vae.wan import WanEncoder, build_wan_half

BACKDROP = 128  # the grey behind transparent pixels
ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # the further frames of a camera's JPEG or a TIFF are no clip
UNTIMED = 100  # milliseconds for a frame that states none, as in browsers

Pictures = Iterable[np.ndarray]
"""`[height, width, 3 or 4]` bytes at 16 a second, which can be gone through twice: a list or a `VideoReader`."""


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as stored:
            yield stored
    except (OSError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise RecapError(f"{path.name} cannot be read as a picture: {error}") from error


def _upright(stored: Image.Image) -> np.ndarray:
    picture = ImageOps.exif_transpose(stored)
    if picture.mode.startswith("I"):  # 16-bit grey, which Pillow would clip
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    elif picture.mode == "F":  # grey from 0 to 1, which Pillow would take as 0 to 255
        picture = picture.point(lambda level: level * 255 + 0.5)
    return np.array(picture.convert("RGBA"))


def read_picture(path: Path) -> np.ndarray:
    """A picture file as upright RGBA bytes."""
    with _opened(path) as stored:
        return _upright(stored)


@dataclass(frozen=True)
class _Animation:
    """An animated picture file, with its transparency, at 16 pictures a second."""

    path: Path

    def __iter__(self) -> Iterator[np.ndarray]:
        shown = milliseconds = 0
        with _opened(self.path) as stored:
            for frame in ImageSequence.Iterator(stored):
                picture = _upright(frame)  # first, because a frame's duration is known once it is decoded
                milliseconds += frame.info.get("duration") or UNTIMED
                due = max(1, int(milliseconds * FPS / 1000 + 0.5))
                yield from repeat(picture, due - shown)
                shown = due


def read_pictures(path: Path) -> Pictures:
    """A picture or a clip, whichever the file holds."""
    from .video.reader import VideoReader  # PyAV is needed only here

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


def cover(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    """Scale to fill the size, and crop what sticks out evenly on both sides."""
    return np.array(ImageOps.fit(Image.fromarray(picture), (width, height), Image.Resampling.LANCZOS))


def opaque(picture: np.ndarray) -> np.ndarray:
    if picture.shape[2:] == (3,):
        return picture
    backdrop = Image.new("RGBA", picture.shape[1::-1], (BACKDROP, BACKDROP, BACKDROP, 255))
    return np.array(Image.alpha_composite(backdrop, Image.fromarray(picture).convert("RGBA")).convert("RGB"))


def build_encoder(
    weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype, name: str = "The VAE"
) -> WanEncoder:
    if MARK in weights:
        raise RecapError(f"{name} is the tiny decoder. To start from or pin pictures, use wan_2.1_vae.safetensors.")
    return build_wan_half(WanEncoder, weights, device, dtype, name)


def count_start(request: Request, pictures: Pictures) -> int:
    """How many pictures there are. Refuses none, and more than the video is long."""
    if isinstance(pictures, Iterator):
        raise RecapError("The pictures to start from are read twice. Pass a list or a VideoReader, not an iterator.")
    count = sum(1 for _ in islice(pictures, request.pictures + 1))
    if not count:
        raise RecapError("There are no pictures to start from.")
    if count > request.pictures:
        raise RecapError(
            f"The start is longer than the {request.pictures / FPS:g} s asked for. "
            "The length is the total, the start included."
        )
    return count


def start_from(
    request: Request, pictures: Pictures, encoder: WanEncoder, on_frame: Callable[[], None] = lambda: None
) -> Request:
    """The request, starting with these pictures. Raise from `on_frame` to cancel.

    The model takes whole blocks, and must go on from the last picture. So a clip loses up to a block
    at its beginning, and anything shorter than a block is held still until it fills one.
    """
    block, count = request.backbone.block, count_start(request, pictures)
    wanted = frames_in(max(1, latent_frame_of(count) // block) * block)
    kept = islice(pictures, max(0, count - wanted), None)
    fitted = (cover(opaque(picture), request.width, request.height) for picture in kept)
    held = repeat(next(fitted), 1 + max(0, wanted - count))
    return replace(request, given=encode(encoder, chain(held, fitted), on_frame))


@torch.inference_mode()
def encode(encoder: WanEncoder, pictures: Iterator[np.ndarray], on_frame: Callable[[], None] = lambda: None) -> Tensor:
    """`4n + 1` RGB pictures as `[16, n + 1, h, w]` latents in the transformer's scale, a frame at a time."""
    device, carry = encoder.conv1.weight.device, Carry()
    frames: list[Tensor] = []
    while batch := list(islice(pictures, FRAMES_PER_LATENT if frames else 1)):
        on_frame()
        frames.append(encoder(torch.from_numpy(np.stack(batch)).to(device)[None] / 127.5 - 1, carry)[0].cpu())
    return torch.cat(frames, dim=1)
