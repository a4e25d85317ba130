"""MemRoPE (arXiv:2603.12513): what leaves the window lives on in two running averages, a slow one and a fast one.

Each average is one key and one value per head, repeated over a latent frame's grid. In order of time:

    [ sink | slow | fast | prior latent frames | current block ]
"""

import torch
from torch import Tensor

from ..devices import upload
from ..geometry import Grid
from ..model.cache import KVCache, LayerKV, Recall
from ..model.rope import TIME_CHANNELS, frame_rope, rotate
from ..presets import Backbone
from .policy import MemorySettings
from .rival import Rival

WINDOW, SINK = 12, 3
RATES = (0.01, 0.1)


class MemRope(Rival):
    positions = "window"

    def __init__(self, settings: MemorySettings, backbone: Backbone, grid: Grid) -> None:
        super().__init__(settings, backbone, grid)
        self.window = settings.window or WINDOW
        self.sink = SINK if settings.sink_frames is None else settings.sink_frames
        if self.window < (least := self.sink + len(RATES) + 2 * backbone.block):
            raise self.refusal(
                f"needs a window of at least {least} latent frames for its sink, two averages and two blocks, "
                f"not {self.window}"
            )
        self.capacity = self.window * grid.tokens
        self._averages: dict[int, Tensor] = {}  # by layer: [rates, key and value, heads, 128], float32

    def recall(self, cache: KVCache, first: int, count: int) -> None:
        first -= self.origin
        time, body = min(first, self.window - count), self.sink + len(RATES)
        oldest = self.sink if time == first else first - (time - body)
        sink = self.layout.held(stop=self.sink)
        prior = self.layout.held(oldest)
        leaving = self.layout.held(body, oldest)
        gap = len(RATES) if leaving or self._averages else 0
        recall = Recall(  # any slots will do for the averages, which are written afresh
            slots=torch.cat([torch.arange(gap * self.grid.tokens), self.layout.slots(prior + sink)]),
            times=self.layout.per_token([time - first + each for each in prior] + sink),
            bank=gap * self.grid.tokens,
            sink=len(sink) * self.grid.tokens,
        )
        cache.open_block(count, time)
        if gap:
            self._recall_with_averages(cache, recall, leaving)
        else:
            cache.recall(recall)
        self.layout.settle(first, count, prior + sink, recall.bank)

    def cut(self) -> None:
        self.layout.forget_from(self.sink)

    def _recall_with_averages(self, cache: KVCache, recall: Recall, leaving: list[int]) -> None:
        gather, slots = cache.arrange(recall), upload(self.layout.slots(leaving), cache.device)
        rates = upload(torch.tensor(RATES)[:, None, None, None], cache.device)
        rope = frame_rope(torch.arange(self.sink, self.sink + len(RATES)), self.grid)
        undo = upload(rope[: self.grid.tokens] * torch.tensor([1, -1]), cache.device)
        rope, span = upload(rope, cache.device), slice(cache.block_tokens, cache.block_tokens + recall.bank)
        for layer, kv in enumerate(cache.edit()):
            if leaving:
                mean = _unrotated_mean(kv, slots, undo).expand(len(RATES), -1, -1, -1)
                self._averages[layer] = self._averages.get(layer, mean).lerp(mean, rates)
            gather(kv)
            keys, values = self._averages[layer].repeat_interleave(self.grid.tokens, dim=0).unbind(1)
            kv.keys[span], kv.values[span] = rotate(keys, rope), values


def _unrotated_mean(kv: LayerKV, slots: Tensor, undo: Tensor) -> Tensor:
    """`[2, heads, 128]`: the mean key and value of whole latent frames. `undo` turns their rows and columns back."""
    keys = rotate(kv.keys[slots].unflatten(0, (-1, len(undo))), undo).mean(dim=(0, 1))
    keys[:, :TIME_CHANNELS] = kv.unrotated[slots].float().mean(dim=0)
    return torch.stack([keys, kv.values[slots].float().mean(dim=0)])
