"""The K/V cache: the one path by which a block attends to itself and to what is remembered.

Each layer has one buffer, allocated once, with a slot for each token:

    [ current block | bank | prior latent frames | sink | kept out of sight | free ]

Keys are stored rotated. A key's row and column never change, so only its time channels are also
kept unrotated, and moving it in time rounds it once however often it moves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..devices import upload
from ..geometry import Grid
from .attention import Backend, SinkBias, attend_masked
from .forward import Projected
from .kernels.layer import store
from .rope import TIME_CHANNELS, frame_rope, rotate, time_rope
from .skeleton import HEAD_DIM, WanShape

Tap = Callable[[int, Tensor, Tensor, Tensor], None]  # sees a layer's index and unrotated q, k and v
Gains = tuple[Tensor, Tensor] | None  # the weights of the norms that q and k have yet to go through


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
    """For each block: `open_block`, then `recall`, then any number of passes, each layer `write` then `read`."""

    def __init__(
        self,
        shape: WanShape,
        grid: Grid,
        capacity: int,
        device: torch.device,
        dtype: torch.dtype,
        *,
        backend: Backend = attend_masked,
    ) -> None:
        self.grid, self.capacity, self.device, self.dtype = grid, capacity, device, dtype
        self.depth, self._heads = shape.layers, shape.heads
        self._backend = backend
        self.layers = self._allocate()
        self.block_tokens = 0
        self.in_sight = 0  # slots that the block attends to, its own included
        self.regions = [0, 0, 0, 0]  # how many of those are the block, the bank, the prior ones and the sink
        self.gains: dict[int, Gains] = {}  # by layer, asked of the model once a run
        self.rope = torch.empty(0)
        self.bias: SinkBias | None = None

    @staticmethod
    def bytes_per_layer(shape: WanShape, capacity: int, dtype: torch.dtype) -> int:
        return capacity * shape.heads * (2 * HEAD_DIM + TIME_CHANNELS) * dtype.itemsize

    def open_block(self, latent_frames: int, time: int) -> None:
        """Begin a block whose first latent frame is attended at `time`."""
        self.block_tokens = latent_frames * self.grid.tokens
        self.rope = upload(frame_rope(torch.arange(time, time + latent_frames), self.grid), self.device)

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
        self.bias = None
        if recall.sink and recall.strength != 1:
            self.bias = SinkBias.of(recall.sink, recall.strength, self.in_sight, self.device, self.dtype)
        slots, rope = upload(recall.slots, self.device), upload(time_rope(recall.times), self.device)

        def gather(kv: LayerKV) -> None:
            for buffer in kv:
                buffer[span] = buffer.index_select(0, slots)
            kv.keys[moved, :, :TIME_CHANNELS] = rotate(kv.unrotated[moved], rope)

        return gather

    def edit(self, only: int | None = None) -> Iterator[LayerKV]:
        """Each layer's buffers in turn, or only one's, on the device. Changes count once the loop has moved on."""
        return iter(self.layers if only is None else [self.layers[only]])

    def write(self, layer: int, q: Tensor, k: Tensor, v: Tensor, gains: Gains = None, kept: bool = True) -> Tensor:
        """Take the block's own keys and values, and give its queries rotated. Only what is `kept` can be recalled."""
        keys, values, unrotated = (buffer[: self.block_tokens] for buffer in self.layers[layer])
        return store(q[0], k[0], v[0], gains, self.rope, keys, values, unrotated if kept else None)[None]

    def read(self, layer: int, q: Tensor) -> Tensor:
        kv = self.layers[layer]
        return self._backend(q, kv.keys[None, : self.in_sight], kv.values[None, : self.in_sight], self.bias)

    def _new_layer(self) -> LayerKV:
        sizes = ((self.capacity, self._heads, channels) for channels in (HEAD_DIM, HEAD_DIM, TIME_CHANNELS))
        return LayerKV(*(torch.zeros(size, device=self.device, dtype=self.dtype) for size in sizes))

    def _allocate(self) -> list[LayerKV]:
        return [self._new_layer() for _ in range(self.depth)]


@dataclass(frozen=True)
class Pass:
    """The context of one pass over a cache. A `tap` sees each layer's tensors just before they are written."""

    cache: KVCache
    kept: bool  # whether its keys and values outlive it
    tap: Tap | None = None

    def write(self, layer: int, projected: Projected) -> Tensor:
        if self.tap:
            q, k, v = projected.normalised()
            self.tap(layer, q, k, v)
            return self.cache.write(layer, q, k, v, None, self.kept)
        if layer not in self.cache.gains:
            self.cache.gains[layer] = projected.gains()
        return self.cache.write(layer, projected.q, projected.k, projected.v, self.cache.gains[layer], self.kept)

    def read(self, layer: int, q: Tensor) -> Tensor:
        return self.cache.read(layer, q)
