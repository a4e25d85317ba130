"""The K/V cache: the one path by which a block attends to itself and to what is remembered.

Each layer has one buffer, allocated once, with a slot for each token:

    [ current block | bank | prior frames | sink | kept out of sight | free ]

Keys are stored rotated. A key's row and column never change, so only its time channels are also
kept unrotated, and moving it in time rounds it once however often it moves.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..devices import copy_to_ram, transfer, upload
from ..geometry import Grid
from .attention import attend
from .rope import TIME_CHANNELS, frame_rope, rotate, time_rope
from .routes import Route, SinkBias, masked
from .skeleton import HEAD_DIM, WanShape

Tap = Callable[[int, Tensor, Tensor, Tensor], None]  # sees a layer's index and unrotated q, k and v


@dataclass(frozen=True)
class Recall:
    """What the next block remembers, in terms of the slots as they are now. Unlisted slots are dropped."""

    slots: Tensor  # [n]; a slot may be listed twice
    times: Tensor  # on the CPU: the time at which each is attended; if fewer, the first slots keep theirs
    bank: int = 0  # this many, at the start, are long-term memory
    sink: int = 0  # this many, the last in sight, count `strength` times as much
    strength: float = 1.0
    hidden: int = 0  # this many, at the very end, are kept but not attended


class LayerKV(NamedTuple):
    keys: Tensor  # [slots, heads, 128], rotated
    values: Tensor  # [slots, heads, 128]
    unrotated: Tensor  # [slots, heads, 44]: the keys' time channels, unrotated


class KVCache:
    """For each block: `open_block`, then `recall`, then any number of passes, each layer `write` then `read`.

    With `padded`, attention always spans the whole buffer and masks what is not in sight, so that
    shapes never change. Compiled code needs that.
    """

    def __init__(
        self,
        shape: WanShape,
        grid: Grid,
        capacity: int,
        device: torch.device,
        dtype: torch.dtype,
        *,
        route: Route = masked,
        padded: bool = False,
    ) -> None:
        self.grid, self.capacity, self.device, self.dtype = grid, capacity, device, dtype
        self.depth, self._heads = shape.layers, shape.heads
        self._route, self._padded = route, padded
        self.layers = self._allocate()
        self.block_tokens = 0
        self.in_sight = 0  # slots that the block attends to, its own included
        self.regions = [0, 0, 0, 0]  # how many of those are the block, the bank, the prior frames and the sink
        self.keeping = False  # whether this pass's keys and values outlive it
        self.rope = torch.empty(0)
        self.bias: SinkBias | None = None

    @staticmethod
    def bytes_per_layer(shape: WanShape, capacity: int, dtype: torch.dtype) -> int:
        return capacity * shape.heads * (2 * HEAD_DIM + TIME_CHANNELS) * dtype.itemsize

    def open_block(self, frames: int, time: int) -> None:
        """Begin a block whose first frame is attended at `time`."""
        self.block_tokens = frames * self.grid.tokens
        self.rope = upload(frame_rope(torch.arange(time, time + frames), self.grid), self.device)

    def recall(self, recall: Recall) -> None:
        """Gather what is remembered behind the open block and rotate it, in all layers."""
        gather = self.arrange(recall)
        if len(recall.slots):
            for kv in self.edit():
                gather(kv)

    def arrange(self, recall: Recall) -> Callable[[LayerKV], None]:
        """`recall`, for a policy that has its own work in each layer: call the result inside `edit`."""
        span = slice(self.block_tokens, self.block_tokens + len(recall.slots))
        moved = slice(span.stop - len(recall.times), span.stop)
        self.in_sight = span.stop - recall.hidden
        prior = self.in_sight - self.block_tokens - recall.bank - recall.sink
        self.regions = [self.block_tokens, recall.bank, prior, recall.sink]
        self.bias = self._bias(recall)
        slots, rope = upload(recall.slots, self.device), upload(time_rope(recall.times), self.device)

        def gather(kv: LayerKV) -> None:
            for buffer in kv:
                buffer[span] = buffer.index_select(0, slots)
            kv.keys[moved, :, :TIME_CHANNELS] = rotate(kv.unrotated[moved], rope)

        return gather

    def edit(self, only: int | None = None) -> Iterator[LayerKV]:
        """Each layer's buffers in turn, or only one's, on the device. Changes count once the loop has moved on."""
        return iter(self.layers if only is None else [self.layers[only]])

    def write(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> None:
        kv, block = self.layers[layer], slice(self.block_tokens)
        kv.keys[block] = rotate(k[0], self.rope)
        kv.values[block] = v[0]
        kv.unrotated[block] = k[0, ..., :TIME_CHANNELS]

    def read(self, layer: int, q: Tensor) -> Tensor:
        kv, q = self.layers[layer], rotate(q, self.rope).to(q.dtype)
        if self._padded:
            assert self.bias is not None
            return attend(q, kv.keys[None], kv.values[None], self.bias.mask)
        k, v = kv.keys[None, : self.in_sight], kv.values[None, : self.in_sight]
        return attend(q, k, v) if self.bias is None else self._route(q, k, v, self.bias)

    def _bias(self, recall: Recall) -> SinkBias | None:
        if not self._padded and (not recall.sink or recall.strength == 1):
            return None
        value, length = math.log(recall.strength), self.capacity if self._padded else self.in_sight
        mask = torch.zeros(1, 1, 1, length, device=self.device, dtype=self.dtype)
        mask[..., self.in_sight - recall.sink : self.in_sight].fill_(value)
        mask[..., self.in_sight :].fill_(-math.inf)
        return SinkBias(recall.sink, value, mask)

    def _new_layer(self) -> LayerKV:
        sizes = ((self.capacity, self._heads, channels) for channels in (HEAD_DIM, HEAD_DIM, TIME_CHANNELS))
        return LayerKV(*(torch.zeros(size, device=self.device, dtype=self.dtype) for size in sizes))

    def _allocate(self) -> list[LayerKV]:
        return [self._new_layer() for _ in range(self.depth)]


class OffloadedKVCache(KVCache):
    """Keeps every layer in host memory and brings one at a time to the device. The result is the same."""

    def _allocate(self) -> list[LayerKV]:
        stage = self._new_layer()
        self._waiting = [LayerKV(*map(copy_to_ram, stage)) for _ in range(self.depth)]
        return [stage] * self.depth

    def edit(self, only: int | None = None) -> Iterator[LayerKV]:
        for layer in range(self.depth) if only is None else [only]:
            _move(self._waiting[layer], self.layers[layer], slice(None))
            yield self.layers[layer]
            _move(self.layers[layer], self._waiting[layer], slice(None))

    def write(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> None:
        super().write(layer, q, k, v)
        _move(self._waiting[layer][:2], self.layers[layer][:2], slice(self.block_tokens, self.in_sight))
        if self.keeping:
            _move(self.layers[layer], self._waiting[layer], slice(self.block_tokens))


def _move(sources: Iterable[Tensor], targets: Iterable[Tensor], span: slice) -> None:
    for source, target in zip(sources, targets, strict=True):
        transfer(source[span], target[span])


@dataclass(frozen=True)
class Tapped:
    """A cache, with a function that sees each layer's tensors just before they are written."""

    cache: KVCache
    tap: Tap

    def write(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> None:
        self.tap(layer, q, k, v)
        self.cache.write(layer, q, k, v)

    def read(self, layer: int, q: Tensor) -> Tensor:
        return self.cache.read(layer, q)
