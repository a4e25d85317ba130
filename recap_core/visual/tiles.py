"""Frames to patches and back."""

import numpy as np
from einops import rearrange

from ..errors import RecapError
from ..geometry import PATCH, Grid
from ..trace import Trace

EMPTY = 24  # the grey of a place without a patch


def cut(frame: np.ndarray, grid: Grid) -> np.ndarray:
    """A `[rows, cols, 16, 16, 3]` view of a frame."""
    if (frame.shape[0] // PATCH, frame.shape[1] // PATCH) != (grid.rows, grid.cols):
        raise RecapError(
            f"The video is {frame.shape[1]}x{frame.shape[0]}, but the trace is of a "
            f"{grid.cols * PATCH}x{grid.rows * PATCH} one. Connect both to the same node."
        )
    whole = frame[: grid.rows * PATCH, : grid.cols * PATCH]
    return whole.reshape(grid.rows, PATCH, grid.cols, PATCH, 3).swapaxes(1, 2)


def pinned_tiles(trace: Trace) -> np.ndarray:
    """`[n, 16, 16, 3]`: the patches that were put into the bank by hand, if any."""
    return np.empty((0, PATCH, PATCH, 3), np.uint8) if trace.pinned_tiles is None else trace.pinned_tiles.numpy()


def tiled(tiles: np.ndarray, cols: int, rows: int) -> np.ndarray:
    """`[n, 16, 16, 3]` patches as one image, in reading order."""
    places = np.full((rows * cols, PATCH, PATCH, 3), EMPTY, np.uint8)
    places[: len(tiles)] = tiles
    return rearrange(places, "(r c) h w rgb -> (r h) (c w) rgb", c=cols)
