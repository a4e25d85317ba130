"""Frames through an upscale model, a few at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..errors import RecapError, require
from ..files import DAMAGE, read_tensors
from .images import BYTES_PER_PIXEL

BATCH_BYTES = 2**27  # of floats in a model's result, unless one frame takes more
TILE, MARGIN = 512, 32  # pixels that a model sees at once, and how many on each side are only context


@dataclass(frozen=True)
class Upscaler:
    run: Callable[[Tensor], Tensor]  # IMAGE to IMAGE, each frame by itself
    scale: float


def check_rgb(model: Any) -> None:
    if (model.input_channels, model.output_channels) != (3, 3):
        raise RecapError("This upscale model is not for RGB frames. Choose one that takes and gives 3 channels.")


def load_upscaler(path: Path, device: torch.device) -> Upscaler:
    """Any model that ComfyUI's Load Upscale Model opens."""
    spandrel = require("spandrel")
    try:
        model = spandrel.ModelLoader(device).load_from_state_dict(read_tensors(path)).eval()
    except (spandrel.UnsupportedModelError, *DAMAGE) as error:
        raise RecapError(f"{path.name} is not an upscale model that spandrel knows.") from error
    check_rgb(model)
    scale = model.scale

    def spans(side: int) -> Iterator[tuple[slice, slice, slice]]:
        """Each tile's place in the frame, its kept part, and that part's place in the result."""
        step = side if side <= TILE else TILE - 2 * MARGIN
        for start in range(0, side, step):
            lead, end = min(start, MARGIN), start + step
            kept = slice(lead * scale, (lead + step) * scale)
            yield slice(start - lead, end + MARGIN), kept, slice(start * scale, end * scale)

    def run(images: Tensor) -> Tensor:
        count, height, width, _ = images.shape
        result = torch.empty(count, height * scale, width * scale, 3)
        for index, rows, cols in product(range(count), spans(height), spans(width)):
            tile = model(images[index, rows[0], cols[0]].movedim(-1, 0)[None].to(device))
            result[index, rows[2], cols[2]] = tile[0].movedim(0, -1)[rows[1], cols[1]]
        return result

    return Upscaler(run, scale)


def upscaled(frames: Iterable[Tensor], upscaler: Upscaler) -> Iterator[Tensor]:
    frames = iter(frames)
    for first in frames:
        length = int(BATCH_BYTES / (first.shape[:2].numel() * upscaler.scale**2 * BYTES_PER_PIXEL))
        yield from upscaler.run(torch.stack([first, *islice(frames, max(0, length - 1))]))


def resized(frame: Tensor, width: int, height: int) -> Tensor:
    """Bytes stay bytes, which is some twenty times as quick."""
    if frame.shape[:2] == (height, width):
        return frame
    image = functional.interpolate(frame[None].movedim(-1, 1), (height, width), mode="bicubic", antialias=True)
    return (image.clamp_(0, 1) if image.is_floating_point() else image)[0].movedim(0, -1)
