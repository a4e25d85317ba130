"""RECAP's memory (arXiv:2608.26671). Each block attends to

    [ sink | novelty bank | prior latent frames | the block itself ]

- The sink is the video's first latent frame, and counts lambda times in attention.
- The bank holds the K best-scored patches ever seen, whatever their age. They are attended at time 0.
- The prior latent frames slide with the block, and a cut empties them.

With lambda at 1 and no bank, this is the backbone's own window. Pins and `rewind` go beyond the paper.
"""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from ..errors import RecapError
from ..geometry import Grid
from ..model.cache import KVCache, Recall
from ..presets import Backbone
from .bank import Bank, Turnover
from .policy import Memory, MemorySettings

MAX_PINNED_FRAMES = 4  # latent frames' worth; the paper found banks of up to 4 alike, and one of 8 worse


class View(NamedTuple):
    """When a block is attended, and which whole latent frames it sees."""

    time: int
    prior: list[int]
    sink: list[int]
    times: list[int]  # of the prior latent frames, then of the sink's
    strength: float


class RecapMemory(Memory):
    sinks: ClassVar[int] = 1  # that the window may have to hold at once

    def __init__(self, settings: MemorySettings, backbone: Backbone, grid: Grid) -> None:
        super().__init__(settings, backbone, grid)
        wants_sink = settings.sink_strength != 1 or settings.bank_frames > 0
        self.sink = max(backbone.sink, int(wants_sink)) if settings.sink_frames is None else settings.sink_frames
        self.window = settings.window or backbone.window
        self.positions = settings.positions or backbone.positions
        if self.window < (least := self.sinks * self.sink + backbone.block):
            raise RecapError(
                f"A window of {self.window} latent frames cannot hold the block of {backbone.block} "
                f"and {'the sink' if self.sinks == 1 else f'{self.sinks} sinks'} of {self.sink}. Use at least {least}."
            )
        if not self.sink and settings.sink_strength != 1:
            raise RecapError(
                f"A sink of 0 latent frames leaves nothing to reinforce, but the sink strength is "
                f"{settings.sink_strength:g}. Leave the sink's size at its default, or set the strength to 1."
            )
        if settings.bank_frames:
            self.bank = Bank.of_frames(settings.bank_frames, grid.tokens)
        self.capacity = self.window * grid.tokens + (self.bank.capacity if self.bank else 0)
        self._pin_slots = self._bank_slots = torch.empty(0, dtype=torch.long)

    def recall(self, cache: KVCache, first: int, count: int) -> None:
        layout, (time, prior, sink, times, strength) = self.layout, self._view(first, count)
        patches = torch.cat([self._pin_slots, self._bank_slots])

        cache.open_block(count, time)
        cache.recall(
            Recall(
                slots=torch.cat([patches, layout.slots(prior + sink)]),
                times=torch.cat([torch.zeros_like(patches), layout.per_token(times)]),
                bank=len(patches),
                sink=len(sink) * self.grid.tokens,
                strength=strength,
            )
        )
        patches = layout.settle(first, count, prior + sink, len(patches))
        self._pin_slots, self._bank_slots = patches.tensor_split([len(self._pin_slots)])

    def observe(self, first: int, scores: Tensor) -> Turnover:
        assert self.bank is not None
        scores = scores.clone()
        scores[: max(0, self.sink - first)] = 0  # the sink already holds these whole
        turnover, origins = self.bank.offer(scores, first * self.grid.tokens)
        self._bank_slots = torch.cat([self._bank_slots, torch.arange(scores.numel())])[origins]
        return turnover

    def cut(self) -> None:
        self.layout.forget_from(self.sink)

    def _view(self, first: int, count: int) -> View:
        time, sink = self._time_of(first, count), sorted(self.layout.held(stop=self.sink))
        prior = sorted(self.layout.held(max(self.sink, first - (self.window - count - self.sink))))
        return View(time, prior, sink, [time - first + each for each in prior] + sink, self.settings.sink_strength)

    def _time_of(self, first: int, count: int) -> int:
        """When the block is attended. On window positions it stops at the window's end."""
        if first in self.layout.held():  # a pin's latent frame stands in for the sink
            return self.window - count
        return first if self.positions == "absolute" else min(first, self.window - count)

    def rewind(self, first: int, available: int) -> int:
        if first <= min(self.window, available):  # the sink too, while the window has yet to roll
            self.layout.forget_from(0)
            return 0
        self.cut()
        return max(self.sink, first - min(self.window - self.sink, available))

    def reserve(self, patches: int) -> None:
        """Make room for pinned patches."""
        if patches > MAX_PINNED_FRAMES * self.grid.tokens:
            raise RecapError(
                f"{patches} patches are pinned or carried, and the most is {MAX_PINNED_FRAMES * self.grid.tokens}. "
                "Mask the references, or carry a smaller share of the bank."
            )
        self.capacity += patches

    def pin(self, cache: KVCache, patches: Tensor) -> None:
        """Before the video begins: open a block that sees only itself, and keep these patches of its clean pass.

        The video's first block is then made as if after a cut from the last such block, whose first latent frame
        stands in for the sink. No backbone has seen stray patches without a sink, and the subject smears.
        """
        earlier = self._pin_slots
        cache.open_block(self.backbone.block, 0)
        cache.recall(Recall(earlier, torch.zeros_like(earlier), hidden=len(earlier)))
        self._pin_slots = torch.cat([self.layout.settle(0, self.backbone.block, patches=len(earlier)), patches])
        self.layout.forget_from(min(1, self.sink))
