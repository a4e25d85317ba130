"""The record of a bank's life: every patch's score, and when each entry came and went."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from .files import check_tensor, damage_named, read_stored, write_tensors
from .geometry import PATCH, Grid
from .memory.bank import Turnover
from .memory.policy import MAX_BANK_FRAMES, MAX_WINDOW
from .model.meter import REGIONS

FORMAT, VERSION = "trace", 1
NEVER = -1  # in `Trace.until`: the patch was not admitted
STILL_HELD = 2**31 - 1


@dataclass(frozen=True)
class Trace:
    """A patch enters the bank with its own block or not at all, so one number tells its story."""

    block_frames: int
    capacity: int
    scores: Tensor  # [latent frames, rows, cols] float32
    until: Tensor  # [latent frames, rows, cols] int32: the block that evicted the patch, NEVER or STILL_HELD
    attention: Tensor | None = None  # [blocks, 4]: shares of sink, bank, prior and current; NaN for given blocks
    pinned: Tensor | None = None  # [n, 2]: the row and column of each pinned patch, held besides the capacity
    pinned_tiles: Tensor | None = None  # [n, 16, 16, 3] bytes
    fps: float | None = None  # of its video as it was made, where that is known
    pinned_from: Tensor | None = None  # [n]: the block from which each pinned patch is held; None: all from the first
    scenes: tuple[int, ...] = ()  # the block that opens each scene after the first

    @classmethod
    def blank(cls, block_frames: int, latent_frames: int, grid: Grid, fps: float | None = None) -> "Trace":
        """The trace of a run that had no bank."""
        size = (latent_frames, grid.rows, grid.cols)
        return cls(block_frames, 0, torch.zeros(()).expand(size), torch.tensor(NEVER).int().expand(size), fps=fps)

    @property
    def grid(self) -> Grid:
        return Grid(*self.scores.shape[1:])

    @property
    def blocks(self) -> int:
        return -(-len(self.scores) // self.block_frames)

    @property
    def admitted(self) -> Tensor:
        """`[latent frames, rows, cols]`: whether the patch was ever in the bank."""
        return self.until != NEVER

    def held(self, block: int) -> Tensor:
        """`[entries, 3]`: the latent frame, row and column of what the bank held after a block, best first."""
        end = (block + 1) * self.block_frames
        inside = self.until[:end] > block
        return inside.nonzero()[self.scores[:end][inside].sort(descending=True, stable=True).indices]

    def save(self, path: Path) -> None:
        tensors = {name: tensor for name, tensor in vars(self).items() if isinstance(tensor, Tensor)}
        facts = {name: getattr(self, name) for name in ("block_frames", "capacity", "fps", "scenes")}
        write_tensors(path, tensors, FORMAT, VERSION, **facts)

    @classmethod
    def load(cls, path: Path) -> "Trace":
        tensors, facts = read_stored(path, FORMAT, VERSION)
        with damage_named(f"{path.name} is a damaged trace. Copy it again."):
            scenes = tuple(facts.get("scenes", ()))
            trace = cls(facts["block_frames"], facts["capacity"], fps=facts.get("fps"), scenes=scenes, **tensors)
            return trace._checked()

    def _checked(self) -> "Trace":
        length, rows, cols = self.scores.shape
        check_tensor(self.scores, torch.float32, length, rows, cols)
        check_tensor(self.until, torch.int32, length, rows, cols)
        counts = type(self.block_frames) is type(self.capacity) is int and 0 < self.block_frames <= MAX_WINDOW
        if not counts or not self.scores.numel() or not 0 <= self.capacity <= MAX_BANK_FRAMES * rows * cols:
            raise ValueError("the trace's sizes are impossible")
        came, went = self.admitted.nonzero()[:, 0] // self.block_frames, self.until[self.admitted]
        came_in, went_out = (b.clamp_max(self.blocks).bincount(minlength=self.blocks + 1) for b in (came, went))
        in_order = (went == STILL_HELD) | ((came <= went) & (went < self.blocks))
        if not in_order.all() or (came_in - went_out).cumsum(0).max() > self.capacity:
            raise ValueError("no bank could have held these entries")
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise ValueError("the trace's rate is impossible")
        if not all(type(b) is int and a < b < self.blocks for a, b in pairwise((0, *self.scenes))):
            raise ValueError("the trace's scenes are not in order within it")
        if self.pinned_from is not None:
            check_tensor(self.pinned_from, torch.int64, 0 if self.pinned is None else len(self.pinned))
        if self.attention is not None:
            check_tensor(self.attention.nan_to_num(), torch.float32, self.blocks, len(REGIONS))
        if self.pinned is not None or self.pinned_tiles is not None:
            if self.pinned is None or self.pinned_tiles is None:
                raise ValueError("pins come with their tiles")
            check_tensor(self.pinned, torch.int64, len(self.pinned), 2)
            check_tensor(self.pinned_tiles, torch.uint8, len(self.pinned), PATCH, PATCH, 3)
        return self


class TraceRecorder:
    """Builds a trace from each block's scores and turnover, in order."""

    def __init__(self, block_frames: int, capacity: int, fps: float | None = None) -> None:
        self._block_frames, self._capacity, self._fps = block_frames, capacity, fps
        self._scores: list[Tensor] = []
        self._turnovers: list[Turnover] = []

    def add(self, scores: Tensor, turnover: Turnover) -> None:
        self._scores.append(scores)
        self._turnovers.append(turnover)

    def trace(self) -> Trace:
        scores = torch.cat(self._scores).float()
        until = torch.full((scores.numel(),), NEVER, dtype=torch.int32)
        for block, turnover in enumerate(self._turnovers):
            until[turnover.admitted] = STILL_HELD
            until[turnover.evicted] = block
        return Trace(self._block_frames, self._capacity, scores, until.view_as(scores), fps=self._fps)
