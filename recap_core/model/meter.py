"""Measuring where attention goes, from a sample of queries."""

import torch
from torch import Tensor

from .cache import KVCache
from .forward import Context
from .rope import rotate

REGIONS = ("sink", "bank", "prior", "current")
QUERIES = 48


class AttentionMeter:
    """Wraps one pass's context, and averages each region's share over layers, heads and queries."""

    def __init__(self, context: Context, cache: KVCache) -> None:
        self._context, self._cache = context, cache
        self._shares: list[Tensor] = []

    def write(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> None:
        self._context.write(layer, q, k, v)

    def read(self, layer: int, q: Tensor) -> Tensor:
        cache = self._cache
        sample = slice(None, None, q.shape[1] // QUERIES | 1)  # an odd stride does not stay in one column
        queries = rotate(q[0, sample], cache.rope[sample]) * q.shape[-1] ** -0.5
        logits = torch.einsum("qhd,khd->qhk", queries, cache.layers[layer].keys[: cache.in_sight].float())
        if cache.bias is not None:
            logits += cache.bias.mask[0, 0, 0, : cache.in_sight]
        current, bank, prior, sink = logits.softmax(dim=-1).mean(dim=(0, 1)).split(cache.regions)
        self._shares.append(torch.stack([sink.sum(), bank.sum(), prior.sum(), current.sum()]))
        return self._context.read(layer, q)

    def shares(self) -> Tensor:
        """`[4]`, in the order of `REGIONS`, on the CPU."""
        return torch.stack(self._shares).mean(dim=0).cpu()
