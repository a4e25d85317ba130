"""Telling a cut from motion."""

import torch
from torch import Tensor
from torch.nn import functional

from ..novelty.flow import dis
from .interpolate import in_grid_units, look_up

PIXELS = 160 * 96  # small, so that fast motion is within the flow's reach and grain is gone
DETAIL = 5  # pixels: what is finer than this is too much for the flow to bend into place
FLAT = 0.004  # detail fainter than this is no evidence
WRONG_COLOUR = 0.08
SAME_DETAIL = 0.45  # on our clips, cuts score up to 0.33, and motion 0.54 or more
LAYOUT, SAME_LAYOUT = (8, 8), 0.9  # rain, water and grain change the detail, but not the layout


def is_cut(first: Tensor, second: Tensor) -> bool:
    """Whether two `[height, width, 3]` frames still differ, in most colours or in detail, once motion is undone."""
    shrink = min(1, (PIXELS / first.shape[:2].numel()) ** 0.5)
    size = max(1, round(first.shape[0] * shrink)), max(1, round(first.shape[1] * shrink))
    one, other = (functional.adaptive_avg_pool2d(frame[None].movedim(-1, 1), size) for frame in (first, second))
    pair = torch.cat([one, look_up(other, in_grid_units(dis(one, other), *size[::-1]), "bilinear")])
    if (pair[0] - pair[1]).abs().mean(0).median() > WRONG_COLOUR:
        return True
    grey = pair.mean(1, keepdim=True)
    detail = grey - functional.avg_pool2d(grey, DETAIL, 1, DETAIL // 2, count_include_pad=False)
    layout = functional.adaptive_avg_pool2d(torch.cat([one, other]), LAYOUT)
    return _likeness(detail) < SAME_DETAIL and _likeness(layout - layout.mean((2, 3), keepdim=True)) < SAME_LAYOUT


def _likeness(pair: Tensor) -> float:
    return float(((pair[0] * pair[1]).mean() + FLAT**2) / (pair.square().mean() + FLAT**2))
