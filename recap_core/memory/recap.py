"""RECAP's memory (arXiv:2608.26671). Each block attends to

    [ sink | novelty bank | prior latent frames | the block itself ]

- The sink is the scene's first latent frame, and counts lambda times in attention.
- The bank holds the K best-scored patches ever seen, whatever their age. They are attended at time 0.
- The prior latent frames slide with the block, and a cut empties them.

With lambda at 1 and no bank, this is the backbone's own window. Scenes, pins and `rewind` go beyond the paper.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from ..devices import upload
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
        self._waiting: list[tuple[int, Tensor]] = []  # for each pin not yet in sight: when it is due, and its slots
        self._scene = 0  # its first latent frame, from which times count

    def recall(self, cache: KVCache, first: int, count: int) -> None:
        layout, (time, prior, sink, times, strength) = self.layout, self._view(first, count)
        self._pin_slots = torch.cat([self._pin_slots, *(slots for due, slots in self._waiting if due <= first)])
        self._waiting = [(due, slots) for due, slots in self._waiting if due > first]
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
        self.layout.forget_from(self._scene + self.sink)

    def scene(self, first: int) -> None:
        self.layout.keep(self.layout.held(self._scene, self._scene + self.sink))
        self._scene = first
        self._share_bank(first)

    def _share_bank(self, first: int) -> None:
        if self.bank:
            self.bank.new_scene(first * self.grid.tokens)

    def _view(self, first: int, count: int) -> View:
        if first == self._scene and (last_sink := sorted(self.layout.held(stop=first))):
            return View(self.window - count, [], last_sink, list(range(len(last_sink))), 1.0)
        time, body = self._time_of(first, count), self._scene + self.sink
        sink = sorted(self.layout.held(self._scene, body))
        prior = sorted(self.layout.held(max(body, first - (self.window - count - self.sink))))
        times = [time - first + each for each in prior] + [each - self._scene for each in sink]
        return View(time, prior, sink, times, self.settings.sink_strength)

    def _time_of(self, first: int, count: int) -> int:
        """When the block is attended. On window positions it stops at the window's end."""
        if first in self.layout.held():  # a pin's latent frame stands in for the sink
            return self.window - count
        time = first - self._scene
        return time if self.positions == "absolute" else min(time, self.window - count)

    def rewind(self, first: int, available: int) -> int:
        if first - self._scene <= min(self.window, available):  # the sink too, while the window has yet to roll
            self.layout.forget_from(0)
            return self._scene
        self.cut()
        return max(self._scene + self.sink, first - min(self.window - self.sink, available))

    def reserve(self, patches: int) -> None:
        """Make room for pinned patches."""
        if patches > MAX_PINNED_FRAMES * self.grid.tokens:
            raise RecapError(
                f"{patches} patches are pinned or carried, and the most is {MAX_PINNED_FRAMES * self.grid.tokens}. "
                "Mask the references, or carry a smaller share of the bank."
            )
        self.capacity += patches

    def pin(self, cache: KVCache, patches: Tensor, due: int, clean_pass: Callable[[], None]) -> None:
        """Before the video begins: open a block that sees only itself, and keep these patches of its clean pass.

        They wait in the cache's last free slots until the latent frame `due`, so that nothing before it can differ by
        a bit. Give the pins that are due last first: each then leaves its slots before the window can need them.

        If the last pin is due at once, the video's first block is made as if after a cut from it, and its first
        latent frame stands in for the sink. No backbone has seen stray patches without a sink, and the subject smears.
        """
        cache.open_block(self.backbone.block, 0)
        cache.recall(Recall(patches[:0], patches[:0]))
        clean_pass()
        end = self.capacity - sum(len(slots) for _, slots in self._waiting)
        self._waiting.append((due, torch.arange(end - len(patches), end)))
        chosen = upload(patches, cache.device)
        for kv in cache.edit():
            for buffer in kv:
                buffer[end - len(patches) : end] = buffer.index_select(0, chosen)
        self.layout.settle(0, 0 if due else min(1, self.sink))
