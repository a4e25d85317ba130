"""A video through an upscaler and an interpolator, a few pictures at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..errors import RecapError, check_range
from ..files.names import check_free
from ..video.reader import VideoReader
from ..video.writer import VideoWriter
from .images import BYTES_PER_PIXEL, OnPictures, to_pictures
from .sound import prepare_sound
from .splice import splice

PIECE_BYTES = 2**27  # of floats in a finished piece, unless one picture's results take more
MAX_SIDE = 8192
MAX_MULTIPLIER = 8


@dataclass(frozen=True)
class Upscaler:
    run: Callable[[Tensor], Tensor]  # IMAGE to IMAGE, each picture by itself
    scale: float


@dataclass(frozen=True)
class Interpolator:
    run: Callable[[Tensor, int], Tensor]  # n pictures and the multiplier to (n - 1) * multiplier + 1
    multiplier: int


def enhance(
    video: VideoReader,
    path: Path,
    upscaler: Upscaler | None = None,
    interpolator: Interpolator | None = None,
    *,
    scale: float | None = None,
    on_pictures: OnPictures | None = None,
    piece_bytes: int = PIECE_BYTES,
    overwrite: bool = False,
) -> None:
    """Write the result to `path`, with the video's sound. `scale` is the upscaler's own unless given.

    Upscaling comes first, so that the costlier model sees each source picture once and no others.
    """
    check_free(path, overwrite)
    native, multiplier = upscaler.scale if upscaler else 1, interpolator.multiplier if interpolator else 1
    check_range("The multiplier", multiplier, 1, MAX_MULTIPLIER)
    check_range("The scale", scale or native, 0, MAX_SIDE)
    width, height = (round(side * (scale or native)) for side in (video.width, video.height))
    if not 2 <= min(width, height) <= max(width, height) <= MAX_SIDE:
        raise RecapError(f"The result would be {width}x{height}; its sides can be 2 to {MAX_SIDE}. Change the scale.")
    pixels = max(width * height * multiplier, video.width * video.height * native**2)
    length = max(1, int(piece_bytes / (pixels * BYTES_PER_PIXEL)))

    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as scratch, torch.no_grad():
        fps, done, last = video.fps * multiplier, 0, None
        sound = prepare_sound(video, ((video.frame_count - 1) * multiplier + 1) / fps, Path(scratch, "sound.mp4"))
        with VideoWriter(Path(scratch, "silent.mp4"), width, height, fps) as writer:
            for images in _pieces(video, length):
                done += len(images)
                images = _resize(upscaler.run(images) if upscaler else images, width, height)
                if interpolator:  # the last picture of a piece leads the next, and is written once
                    shared = 0 if last is None else 1
                    images = images if last is None else torch.cat([last, images])
                    last = images[-1:].clone()
                    images = interpolator.run(images, multiplier)[shared:]
                writer.write(pictures := to_pictures(images))
                if on_pictures:
                    on_pictures(done, pictures[-1])
        splice([VideoReader(writer.path, fps)], sound, path)


def _pieces(video: VideoReader, length: int) -> Iterator[Tensor]:
    pictures = iter(video)
    while piece := list(islice(pictures, length)):
        yield torch.from_numpy(np.stack(piece)) / 255


def _resize(images: Tensor, width: int, height: int) -> Tensor:
    if images.shape[1:3] == (height, width):
        return images
    resized = functional.interpolate(images.movedim(-1, 1).float(), (height, width), mode="bicubic", antialias=True)
    return resized.clamp_(0, 1).movedim(1, -1)
