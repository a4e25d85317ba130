"""Patch-sized windows of a shrunken frame, and finding the most alike."""

import torch
from torch import Tensor
from torch.nn import functional

from ..geometry import PATCH

SIDE = 4  # of a patch, in shrunken pixels
PAIRS_AT_ONCE = 2**24  # 64 MB


def shrink(frames: Tensor) -> Tensor:
    """From `[n, H, W, 3]` bytes: `[n, 3, h, w]` in 0..1."""
    return functional.avg_pool2d(frames.movedim(-1, 1).contiguous().float(), PATCH // SIDE) / 255


def windows(images: Tensor, stride: int) -> Tensor:
    """From `[..., channels, h, w]`: `[..., windows, pixels, channels]`. At a stride of `SIDE`, they are the patches."""
    squares = images.unfold(-2, SIDE, stride).unfold(-2, SIDE, stride).movedim(-5, -1)
    return squares.reshape(*images.shape[:-3], -1, SIDE * SIDE, images.shape[-3])


def nearest(points: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
    """For each point, the index of the nearest of `among`, and its distance."""
    half_squares, chunks = among.square().sum(dim=1) / 2, points.split(max(1, PAIRS_AT_ONCE // len(among)))
    index = torch.cat([torch.addmm(half_squares, chunk, among.T, alpha=-1).argmin(dim=1) for chunk in chunks])
    return index, (points - among[index]).norm(dim=1)
