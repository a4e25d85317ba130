"""Deep Forcing (arXiv:2512.05081): a deep sink, and the tokens that recent queries favour.

When a block would overflow the window, each layer shrinks its own cache to

    [ sink | favoured tokens | the last latent frame | current block ]

Where the authors' code and paper differ, this follows the code: favoured tokens keep their times,
and one that has been favoured seven times must go.
"""

from functools import partial

import torch
from torch import Tensor

from ..devices import upload
from ..geometry import Grid
from ..model.cache import KVCache, Recall, Tap
from ..model.rope import rotate
from ..presets import Backbone
from .policy import MemorySettings
from .rival import Rival

WINDOW, BUDGET, RECENT = 21, 16, 4
SINK, SINKS = 10, range(6, BUDGET - RECENT + 1)  # with fewer, the reuse limit could leave too few to choose from
REUSE_LIMIT = 7


class DeepForcing(Rival):
    positions = "absolute"
    block = RECENT - 1

    def __init__(self, settings: MemorySettings, backbone: Backbone, grid: Grid) -> None:
        super().__init__(settings, backbone, grid)
        self.sink = SINK if settings.sink_frames is None else settings.sink_frames
        if settings.window not in (None, WINDOW):
            raise self.refusal(f"is defined for a window of {WINDOW} latent frames. Leave the window at its default")
        if self.sink not in SINKS:
            raise self.refusal(f"takes a sink of {SINKS[0]} to {SINKS[-1]} latent frames, not {self.sink}")
        self.capacity = WINDOW * grid.tokens
        self._favoured = 0  # latent frames' worth, right behind the block
        self._uses: dict[int, Tensor] = {}  # by layer: how often each of those has been chosen
        self._queries: dict[int, Tensor] = {}  # by layer: the last latent frame's queries, summed
        self._shrink: Tap | None = None

    def recall(self, cache: KVCache, first: int, count: int) -> None:
        first -= self.origin
        tokens = self.grid.tokens
        sink = sorted(self.layout.held(stop=self.sink))
        prior = sorted(self.layout.held(self.sink))
        favoured = count * tokens + torch.arange(self._favoured * tokens)
        cache.open_block(count, first)
        if self._room() >= count:
            slots = torch.cat([favoured, self.layout.slots(prior + sink)])
            cache.recall(Recall(slots, self.layout.per_token([]), bank=len(favoured), sink=len(sink) * tokens))
        else:  # the choice needs this block's queries, so it waits for the first pass
            candidates, prior = torch.cat([favoured, self.layout.slots(prior[:-1])]), prior[-1:]
            self._favoured = BUDGET - RECENT - self.sink
            times = self.layout.per_token([first - BUDGET + each for each in sink])
            candidates, certain = (
                upload(candidates, cache.device),
                upload(self.layout.slots(prior + sink), cache.device),
            )
            self._shrink = partial(self._keep_favoured, cache, candidates, certain, times)
        self.layout.settle(first, count, prior + sink, self._favoured * tokens)

    def tap(self, cache: KVCache, step: int | None) -> Tap | None:
        shrink, self._shrink = self._shrink, None
        if step is None and self._room() < self.backbone.block:
            return partial(self._note_queries, cache)
        return shrink

    def cut(self) -> None:
        self.layout.forget_from(self.sink)

    def _room(self) -> int:
        return WINDOW - len(self.layout.held()) - self._favoured

    def _note_queries(self, cache: KVCache, layer: int, q: Tensor, k: Tensor, v: Tensor) -> None:
        last = slice(-self.grid.tokens, None)
        self._queries[layer] = rotate(q[0, last], cache.rope[last]).sum(dim=0)

    def _keep_favoured(
        self, cache: KVCache, candidates: Tensor, certain: Tensor, times: Tensor, layer: int, q: Tensor, *_: Tensor
    ) -> None:
        query = self._queries[layer] + rotate(q[0], cache.rope).sum(dim=0)
        uses = torch.zeros_like(candidates)
        if layer in self._uses:
            uses[: len(self._uses[layer])] = self._uses[layer]
        for kv in cache.edit(layer):
            scores = kv.keys[candidates].flatten(1).float() @ query.flatten()
            chosen = scores.masked_fill(uses >= REUSE_LIMIT, -torch.inf).topk(self._favoured * self.grid.tokens).indices
            self._uses[layer] = uses[chosen] + 1
            slots = torch.cat([candidates[chosen], certain])
            cache.arrange(Recall(slots, times, bank=len(chosen), sink=len(times)))(kv)
