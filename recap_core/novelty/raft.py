"""A forward pass over torchvision's RAFT layers, with its result in far fewer launches.

Each frame is encoded once, however many pairs it is in. All levels of the pyramid share one sampling grid, only the
last iteration is upsampled, and the iterations read nothing from the CPU, so that they can be a CUDA graph.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..devices import upload
from .flow_spec import RAFT_ITERATIONS
from .replay import Replayed

GRAPH_BYTES = 100e6  # of correlations, which a graph keeps. With more, the device takes longer than the launches.


@dataclass(frozen=True)
class Raft:
    model: Any
    iterations: int = RAFT_ITERATIONS
    graphs: bool = True

    def __call__(self, source: Tensor, target: Tensor) -> Tensor:
        frames = _prepared(torch.cat([source, target]))
        features, context = self.model.feature_encoder(frames), self.model.context_encoder(frames[: len(source)])
        return self._flow(features[: len(source)], features[len(source) :], context, source.shape[-2:], None)

    def both_ways(self) -> Callable[[Tensor], tuple[Tensor, ...]]:
        """See `flow.both_ways`. The result holds the graph, so that its memory is freed with the video."""
        replayed = Replayed(self._refine, self.model.update_block) if self.graphs else None

        def along(frames: Tensor) -> tuple[Tensor, ...]:
            prepared = _prepared(frames)
            features, context = self.model.feature_encoder(prepared), self.model.context_encoder(prepared)
            sources, contexts = (torch.cat([x[1:], x[:-1]]) for x in (features, context))
            targets = torch.cat([features[:-1], features[1:]])
            return self._flow(sources, targets, contexts, frames.shape[-2:], replayed).chunk(2)

        return along

    def _flow(
        self, source: Tensor, target: Tensor, context: Tensor, size: torch.Size, replayed: Replayed | None
    ) -> Tensor:
        from torchvision.models.optical_flow._utils import upsample_flow

        model, (_, channels, *grid) = self.model, source.shape
        pyramid = [((source.flatten(2).mT * channels**-0.5) @ target.flatten(2)).view(-1, 1, *grid)]
        while len(pyramid) < model.corr_block.num_levels:
            pyramid.append(functional.avg_pool2d(pyramid[-1], 2))
        hidden, context = context.tensor_split([model.update_block.hidden_state_size], dim=1)
        windows = (upload(x, source.device) for x in _windows(pyramid, model.corr_block.radius))
        refine = replayed if replayed and pyramid[0].nbytes < GRAPH_BYTES else self._refine
        flow, hidden = refine(hidden.tanh(), context.relu(), *windows, *pyramid)
        mask = model.mask_predictor and model.mask_predictor(hidden).contiguous()
        return upsample_flow(flow, mask)[..., : size[0], : size[1]]

    def _refine(
        self, hidden: Tensor, context: Tensor, places: Tensor, scales: Tensor, windows: Tensor, *pyramid: Tensor
    ) -> tuple[Tensor, Tensor]:
        count, _, rows, cols = hidden.shape
        flow = hidden.new_zeros(count, 2, rows, cols)
        for _ in range(self.iterations):
            grids = torch.addcmul(windows, (places + flow.movedim(1, -1)).reshape(-1, 1, 1, 2), scales)
            levels = [functional.grid_sample(*level, align_corners=True) for level in zip(pyramid, grids, strict=True)]
            matches = torch.cat(levels, dim=1).view(count, rows, cols, -1).movedim(-1, 1)
            hidden, step = self.model.update_block(hidden, context, matches, flow)
            flow = flow + step
        return flow, hidden


def _windows(pyramid: list[Tensor], radius: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each pixel's (x, y); and for each level, the factor and the offsets that make it a window of a sampling grid."""
    rows, cols = pyramid[0].shape[-2:]
    places = torch.stack(torch.meshgrid(torch.arange(cols), torch.arange(rows), indexing="xy"), dim=-1).float()
    steps = torch.arange(-radius, radius + 1.0)
    offsets = torch.stack(torch.meshgrid(steps, steps, indexing="ij"), dim=-1)
    pixel = 2 / (torch.tensor([(level.shape[-1], level.shape[-2]) for level in pyramid]) - 1)
    shrink = 0.5 ** torch.arange(len(pyramid))[:, None]
    return places, (pixel * shrink).view(-1, 1, 1, 1, 2), offsets * pixel.view(-1, 1, 1, 1, 2) - 1


def _prepared(frames: Tensor) -> Tensor:
    return padded(2 * frames - 1, least=128, multiple=8)


def padded(batch: Tensor, least: int, multiple: int) -> Tensor:
    below, right = (max(least - side, -side % multiple) for side in batch.shape[-2:])
    return functional.pad(batch, (0, right, 0, below), mode="replicate") if below or right else batch
