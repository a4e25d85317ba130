"""Patch-sized windows of a shrunken frame, and finding the most alike."""

import torch
from torch import Tensor
from torch.nn import functional

from ..geometry import PATCH

SIDE = 4  # of a patch, in shrunken pixels
PAIRS_AT_ONCE = 2**24  # 64 MB


def shrink(frame: Tensor) -> Tensor:
    """From `[H, W, 3]` bytes: `[3, h, w]` in 0..1."""
    return functional.avg_pool2d(frame.movedim(-1, 0).contiguous().float(), PATCH // SIDE) / 255


def windows(image: Tensor, stride: int) -> Tensor:
    """`[n, pixels, channels]`. At a stride of `SIDE`, these are the patches."""
    return image.unfold(1, SIDE, stride).unfold(2, SIDE, stride).movedim(0, -1).reshape(-1, SIDE * SIDE, len(image))


def nearest(points: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
    """For each point, the index of the nearest of `among`, and its distance."""
    half_squares, chunks = among.square().sum(dim=1) / 2, points.split(max(1, PAIRS_AT_ONCE // len(among)))
    index = torch.cat([torch.addmm(half_squares, chunk, among.T, alpha=-1).argmin(dim=1) for chunk in chunks])
    return index, (points - among[index]).norm(dim=1)
