"""Rotary positions. Each head's first 44 channels carry time, the next 42 the row, the last 42 the column.

Angles are computed when needed, in float64 on the CPU, so no table limits the length of a video and
no device needs float64. A rope holds the (cos, sin) by which each pair of channels is rotated.
"""

import torch
from torch import Tensor

from ..geometry import Grid

TIME_CHANNELS = 44
SPACE_CHANNELS = 42


def _rope(positions: Tensor, channels: int) -> Tensor:
    frequencies = 10000.0 ** (-torch.arange(0, channels, 2, dtype=torch.float64) / channels)
    angles = positions.double()[:, None, None] * frequencies
    return torch.stack([angles.cos(), angles.sin()], dim=-1).float()


def time_rope(times: Tensor) -> Tensor:
    """`[tokens]` times to `[tokens, 1, 22, 2]` rope of the time channels."""
    distinct, index = times.unique(return_inverse=True)
    return _rope(distinct, TIME_CHANNELS)[index]


def frame_rope(times: Tensor, grid: Grid) -> Tensor:
    """`[tokens, 1, 64, 2]` rope of all channels, for whole latent frames at the given times."""
    axes = (
        _rope(times, TIME_CHANNELS)[:, None, None],
        _rope(torch.arange(grid.rows), SPACE_CHANNELS)[None, :, None],
        _rope(torch.arange(grid.cols), SPACE_CHANNELS)[None, None, :],
    )
    size = (len(times), grid.rows, grid.cols, -1, -1, -1)
    return torch.cat([axis.expand(size) for axis in axes], dim=-2).flatten(0, 2)


def rotate(x: Tensor, rope: Tensor) -> Tensor:
    """Turn `[..., tokens, heads, channels]`. The result is float32, so that it is rounded only once."""
    pairs = x.float().unflatten(-1, (-1, 2))
    return torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(rope)).flatten(-2)
