"""A K/V cache of which some layers wait in RAM. Each crosses the bus while the layers before it are computed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..devices import copy_to_ram
from ..geometry import Grid
from .attention import Backend, attend_masked
from .cache import Gains, KVCache, LayerKV, Recall
from .skeleton import WanShape
from .transfers import Lane, Ticket

STAGES = 2  # buffers on the device for the layers in RAM: one in use, and one being filled
WHOLE = slice(None)


class _Arrival(NamedTuple):
    layer: int
    span: slice
    ticket: Ticket


class OffloadedKVCache(KVCache):
    """Gives the same results as `KVCache`, with `in_ram` of its layers in RAM.

    A pass fetches only the keys and values that are remembered, and sends back only what changed. A recall is put
    off until the layer is next on the device. All copies share one lane, so none overtakes another.
    """

    def __init__(
        self,
        shape: WanShape,
        grid: Grid,
        capacity: int,
        device: torch.device,
        dtype: torch.dtype,
        *,
        in_ram: int,
        backend: Backend = attend_masked,
    ) -> None:
        # Spread out, so that the resident layers between two of them give a copy time to finish.
        self._away = [(place + 1) * shape.layers // in_ram - 1 for place in range(in_ram)]
        self._lane = Lane(device)
        self._arrival: _Arrival | None = None
        self._gathers: dict[int, list[Callable[[LayerKV], None]]] = {layer: [] for layer in self._away}
        self._gathered = slice(0)
        super().__init__(shape, grid, capacity, device, dtype, backend=backend)

    @staticmethod
    def bytes_moved(shape: WanShape, capacity: int, block: int, passes: int, dtype: torch.dtype) -> int:
        """The most that one layer in RAM moves for a block of `block` tokens: there and back, and again each pass."""
        remembered = 2 * (capacity - block) * shape.dim * dtype.itemsize
        return 2 * KVCache.bytes_per_layer(shape, capacity, dtype) + (passes - 1) * remembered

    def _allocate(self) -> list[LayerKV]:
        self._in_use, self._spare = (self._new_layer() for _ in range(STAGES))
        self._ram = {layer: LayerKV(*map(copy_to_ram, self._spare)) for layer in self._away}
        return [self._in_use if layer in self._ram else self._new_layer() for layer in range(self.depth)]

    def recall(self, recall: Recall) -> None:
        gather = self.arrange(recall)
        self._gathered = slice(self.block_tokens, self.block_tokens + len(recall.slots))
        if not len(recall.slots):
            return
        for gathers in self._gathers.values():
            gathers.append(gather)
        self._send_for(self._away[0], WHOLE)
        for layer, kv in enumerate(self.layers):
            if layer not in self._ram:
                gather(kv)

    def edit(self, only: int | None = None) -> Iterator[LayerKV]:
        for layer in range(self.depth) if only is None else [only]:
            if layer not in self._ram:
                yield self.layers[layer]
                continue
            self._bring(layer, WHOLE)
            if only is None and layer != self._away[-1]:
                self._send_for(self._after(layer), WHOLE)
            yield self.layers[layer]
            self._send_back(layer, WHOLE)

    def write(self, layer: int, q: Tensor, k: Tensor, v: Tensor, gains: Gains = None, kept: bool = True) -> Tensor:
        if layer not in self._ram:
            return super().write(layer, q, k, v, gains, kept)
        recalled = bool(self._gathers[layer])
        self._bring(layer, self._needed(layer))
        if recalled:
            self._send_back(layer, self._gathered)
        q = super().write(layer, q, k, v, gains, kept)
        if kept:
            self._send_back(layer, slice(self.block_tokens))
        if not kept or layer != self._away[-1]:  # what follows a kept pass is a recall
            self._send_for(self._after(layer), self._needed(self._after(layer)))
        return q

    def _after(self, layer: int) -> int:
        return self._away[(self._away.index(layer) + 1) % len(self._away)]

    def _needed(self, layer: int) -> slice:
        return WHOLE if self._gathers[layer] else slice(self.block_tokens, self.in_sight)

    def _send_for(self, layer: int, span: slice) -> None:
        buffers = zip(self._ram[layer], self._spare, strict=True)
        pairs = [(source[span], target[span]) for source, target in buffers]
        self._arrival = _Arrival(layer, span, self._lane.copy(pairs if span == WHOLE else pairs[:2]))

    def _bring(self, layer: int, span: slice) -> None:
        if self._arrival is None or self._arrival[:2] != (layer, span):
            self._send_for(layer, span)
        assert self._arrival is not None
        self._arrival.ticket.wait()
        self._in_use, self._spare, self._arrival = self._spare, self._in_use, None
        self.layers[layer] = self._in_use
        while self._gathers[layer]:
            self._gathers[layer].pop(0)(self._in_use)

    def _send_back(self, layer: int, span: slice) -> None:
        buffers = zip(self._in_use, self._ram[layer], strict=True)
        self._lane.copy((source[span], target[span]) for source, target in buffers)
