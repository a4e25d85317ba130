"""In-between frames from optical flow.

Each of two neighbours pushes its flow forward to the wanted moment; where pixels collide, those that match
the other frame win. That gives a way back from every new pixel to each neighbour, and tells which of them
can see it. Motion is worked out on small copies, and only the last look-up runs at full size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from ..novelty.flow import Flow

FLOW_PIXELS = 832 * 480  # larger frames are shrunk to this for the flow, whose cost grows faster than they do
SHARPNESS = 50.0  # how quickly trust in a pixel's flow falls with its colour error
LEAST_TRUST = 1e-3
UNSEEN = 1e-5  # the weight of a neighbour from which nothing arrived


@dataclass(frozen=True)
class FlowInterpolation:
    flow: Flow
    device: torch.device

    def __call__(self, first: Tensor, second: Tensor, times: Sequence[float]) -> Iterator[Tensor]:
        warping_device = "cpu" if self.device.type == "mps" else self.device  # MPS lacks these look-ups
        pair = torch.stack([first, second]).to(warping_device).movedim(-1, 1)
        flow, error = self._motion(pair)
        trust = (-SHARPNESS * error).exp().clamp_min(LEAST_TRUST)
        for time in times:
            yield _between(pair, flow, trust, time).movedim(0, -1).cpu()

    def _motion(self, pair: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's flow to the other, and the colour error along it, at half the flow's size."""
        shrink = min(1, (FLOW_PIXELS / pair.shape[-2:].numel()) ** 0.5)
        height, width = (max(1, round(side * shrink)) for side in pair.shape[-2:])
        small = pair if shrink == 1 else functional.adaptive_avg_pool2d(pair, (height, width))
        flow = self.flow(small.to(self.device), small.flip(0).to(self.device)).to(small)
        flow, small = (functional.avg_pool2d(field, 2, ceil_mode=True).contiguous() for field in (flow, small))
        flow = in_grid_units(flow, width, height)
        return flow, (small - look_up(small.flip(0), flow, "bilinear")).abs().mean(1, keepdim=True)


def _between(pair: Tensor, flow: Tensor, trust: Tensor, time: float) -> Tensor:
    elapsed = flow.new_tensor([time, 1 - time])[:, None, None, None]
    step = flow * elapsed
    moved, arrived = _push(torch.cat([step * trust, trust], dim=1), step).split([2, 1], dim=1)
    back = -(moved + UNSEEN * step) / (arrived + UNSEEN)
    weights = (1 - elapsed) * (arrived.clamp_max(1) + UNSEEN)
    share, back = (
        functional.interpolate(field, pair.shape[-2:], mode="bilinear")
        for field in (weights[1:] / weights.sum(0), back)
    )
    first, second = look_up(pair, back, "bicubic")  # bilinear would make every other frame softer
    return first.lerp_(second, share[0]).clamp_(0, 1)


def in_grid_units(flow: Tensor, width: int, height: int) -> Tensor:
    """From the pixels of a frame of this size to a sampling grid's units, in which a frame is 2 wide and 2 high."""
    return flow * flow.new_tensor([2 / width, 2 / height])[:, None, None]


def _landing(flow: Tensor) -> Tensor:
    """`[n, 2, h, w]`: where each pixel's centre lands, with the frame's edges at -1 and 1."""
    landing = flow.clone()
    for axis, side in enumerate((flow.shape[-1], flow.shape[-2])):
        centres = (2 * torch.arange(side, device=flow.device) + 1) / side - 1
        landing[:, axis] += centres[:, None] if axis else centres
    return landing


def look_up(frames: Tensor, flow: Tensor, mode: str) -> Tensor:
    return functional.grid_sample(frames, _landing(flow).movedim(1, -1), mode, "border", align_corners=False)


def _push(values: Tensor, flow: Tensor) -> Tensor:
    """Add each pixel's values to the four pixels round the place where it lands."""
    height, width = values.shape[-2:]
    x, y = ((_landing(flow) + 1) * flow.new_tensor([width, height])[:, None, None] / 2 - 0.5).split(1, dim=1)
    total = torch.zeros_like(values).flatten(2)
    for (col, across), (row, down) in product(_neighbours(x, width), _neighbours(y, height)):
        total.scatter_add_(2, (row * width + col).flatten(2).expand_as(total), (values * (across * down)).flatten(2))
    return total.view_as(values)


def _neighbours(place: Tensor, side: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The pixel on either side of each place on an axis, and its share. One outside the frame has none."""
    lower = place.floor()
    for pixel, share in ((lower, 1 - (place - lower)), (lower + 1, place - lower)):
        inside = pixel.clamp(0, side - 1)
        yield inside.long(), share * (inside == pixel)
