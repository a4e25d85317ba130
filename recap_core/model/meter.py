"""Measuring where attention goes, from a sample of queries."""

import torch
from torch import Tensor

from .cache import KVCache
from .forward import Context, Projected

REGIONS = ("sink", "bank", "prior", "current")
QUERIES = 48


class AttentionMeter:
    """Wraps one pass's context, and averages each region's share over layers, heads and queries."""

    def __init__(self, context: Context, cache: KVCache) -> None:
        self._context, self._cache = context, cache
        self._shares: list[Tensor] = []

    def write(self, layer: int, projected: Projected) -> Tensor:
        return self._context.write(layer, projected)

    def read(self, layer: int, q: Tensor) -> Tensor:
        cache = self._cache
        sample = slice(None, None, q.shape[1] // QUERIES | 1)  # an odd stride does not stay in one column
        queries = q[0, sample].float() * q.shape[-1] ** -0.5
        logits = torch.einsum("qhd,khd->qhk", queries, cache.layers[layer].keys[: cache.in_sight].float())
        if cache.bias is not None:
            logits += cache.bias.mask.flatten()
        current, bank, prior, sink = logits.softmax(dim=-1).mean(dim=(0, 1)).split(cache.regions)
        self._shares.append(torch.stack([sink.sum(), bank.sum(), prior.sum(), current.sum()]))
        return self._context.read(layer, q)

    def shares(self) -> Tensor:
        """`[4]`, in the order of `REGIONS`."""
        return torch.stack(self._shares).mean(dim=0)
