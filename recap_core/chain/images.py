"""Between videos and IMAGE batches, which are `[n, height, width, 3]` floats in 0..1."""

from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ..errors import RecapError
from ..video.reader import VideoReader

BYTES_PER_PIXEL = 12
MEMORY_SHARE = 0.5  # of free RAM, since the next node makes at least one more batch

OnPictures = Callable[[int, np.ndarray], None]
"""Told how many of the source's pictures are done, and shown the latest result. It may raise to cancel."""


def check_fits(count: int, width: int, height: int, free_bytes: float) -> None:
    """Refuse an IMAGE that would leave no room to work on it."""
    each = width * height * BYTES_PER_PIXEL
    if count * each > MEMORY_SHARE * free_bytes:
        raise RecapError(
            f"{count:,} frames of {width}x{height} take {count * each / 1e9:,.1f} GB as an IMAGE, and the next node "
            f"needs as much again; {free_bytes / 1e9:,.1f} GB of RAM is free. Take at most "
            f"{int(MEMORY_SHARE * free_bytes / each):,} frames at a time, or use Upscale and Interpolate Video, "
            "which works piece by piece."
        )


def read_range(
    video: VideoReader, start: int, count: int, overlap: int, free_bytes: float, on_pictures: OnPictures | None = None
) -> tuple[Tensor, int]:
    """`count` pictures (0 for all) from `start`, led by up to `overlap` earlier ones, and how many lead."""
    if min(start, count, overlap) < 0:
        raise RecapError("The start, the count and the overlap cannot be negative.")
    if start >= video.frame_count:
        raise RecapError(f"The video has frames 0 to {video.frame_count - 1}, so a range cannot start at {start}.")
    overlap = min(overlap, start)
    length = overlap + min(count or video.frame_count, video.frame_count - start)
    check_fits(length, video.width, video.height, free_bytes)
    images, done = torch.empty(length, video.height, video.width, 3), 0
    for done, picture in enumerate(islice(video.read(start - overlap), length), 1):
        images[done - 1].copy_(torch.from_numpy(picture)).div_(255)
        if on_pictures:
            on_pictures(done, picture)
    if done <= overlap:
        raise RecapError(f"{video.name} is cut short: it has no pictures from frame {start} on.")
    return images[:done], overlap


def check_numbers(image: Tensor) -> None:
    """NaN would turn into black."""
    if image.sum(dtype=torch.float32).isnan():
        raise RecapError("A picture holds NaN. The model that made it overflowed or is damaged: run it in float32.")


def to_pictures(images: Tensor) -> np.ndarray:
    """RGB bytes. Grey is spread to three channels, and alpha is dropped."""
    pictures = np.empty((*images.shape[:3], 3), np.uint8)
    for image, picture in zip(images, torch.from_numpy(pictures), strict=True):
        check_numbers(image)
        picture.copy_(image[..., :3].float().mul(255).clamp_(0, 255).round_().byte())
    return pictures
