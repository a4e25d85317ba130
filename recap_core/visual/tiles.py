"""Frames to patches and back."""

from itertools import product

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from ..errors import RecapError
from ..geometry import PATCH, Grid
from ..presets import BACKBONES
from ..trace import Trace

EMPTY = 24  # the grey of a place without a patch
SIDES = sorted({backbone.patch for backbone in BACKBONES.values()})


def patch_side(frame: np.ndarray, grid: Grid) -> int:
    """In pixels, for a frame that has this grid."""
    height, width = frame.shape[:2]
    for side in SIDES:
        if (height // side, width // side) == (grid.rows, grid.cols):
            return side
    sizes = " or ".join(f"{grid.cols * side}x{grid.rows * side}" for side in SIDES)
    raise RecapError(
        f"The video is {width}x{height}, but the trace is of a {sizes} one. Connect both to the same node."
    )


def cut(frame: np.ndarray, grid: Grid) -> np.ndarray:
    """A `[rows, cols, side, side, 3]` view of a frame."""
    side = patch_side(frame, grid)
    return frame[: grid.rows * side, : grid.cols * side].reshape(grid.rows, side, grid.cols, side, 3).swapaxes(1, 2)


def shrunk(images: Tensor, patch: int) -> Tensor:
    """`[..., height, width, 3]` bytes at the scale where a patch of this side has 16 pixels, as scorers take them."""
    if (step := patch // PATCH) == 1:
        return images
    total = images.new_full((), step**2 // 2, dtype=torch.int16)
    for row, col in product(range(step), repeat=2):
        total = total + images[..., row::step, col::step, :].short()
    return (total // step**2).byte()


def as_tiles(patches: np.ndarray) -> np.ndarray:
    """A copy of `[n, side, side, 3]` patches with 16 pixels to a side, as they are stored and shown."""
    return shrunk(torch.tensor(patches), patches.shape[1]).numpy()


def pinned_tiles(trace: Trace) -> np.ndarray:
    """`[n, 16, 16, 3]`: the patches that were put into the bank by hand, if any."""
    return np.empty((0, PATCH, PATCH, 3), np.uint8) if trace.pinned_tiles is None else trace.pinned_tiles.numpy()


def tiled(tiles: np.ndarray, cols: int, rows: int) -> np.ndarray:
    """`[n, 16, 16, 3]` patches as one image, in reading order."""
    places = np.full((rows * cols, PATCH, PATCH, 3), EMPTY, np.uint8)
    places[: len(tiles)] = tiles
    return rearrange(places, "(r c) h w rgb -> (r h) (c w) rgb", c=cols)
