"""How frames pass through a list of steps, and what a stream carries from call to call."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from .between import settle

PAIR = 2
Carried = dict[nn.Module, list[Tensor]]


@dataclass
class Piece:
    """One or two frames, each `[batch, height, width, channels]`. Steps change a piece, and its frames, in place."""

    frames: list[Tensor]
    bypass: list[Tensor] = field(default_factory=list)  # for each frame, what its stage began with
    products: list[Tensor] = field(default_factory=list)  # of a convolution that is yet to be added to the frames
    bias: Tensor | None = None  # of that convolution

    def settled(self) -> list[Tensor]:
        if self.bias is not None:
            self.frames, self.products, self.bias = settle(self.products, self.bias, self.frames), [], None
        return self.frames

    def split(self) -> list["Piece"]:
        """Keep the first pair of frames, and give the rest as a piece, if there are more."""
        if len(self.frames) <= PAIR:
            return []
        rest = Piece(self.frames[PAIR:], self.bypass[PAIR:])
        del self.frames[PAIR:], self.bypass[PAIR:]
        return [rest]


class Carry:
    """The last input frames of each causal layer."""

    def __init__(self) -> None:
        self.frames: Carried = {}
        self._seen: set[nn.Module] = set()

    def is_first(self, layer: nn.Module) -> bool:
        """True the first time that a layer asks."""
        first = layer not in self._seen
        self._seen.add(layer)
        return first

    def take(self, layer: nn.Module, like: Tensor, count: int) -> list[Tensor]:
        """The frames that the layer left here, which it must not write to. At the start they are zeros."""
        return self.frames.pop(layer, None) or [torch.zeros_like(like) for _ in range(count)]

    def run(self, steps: Sequence[nn.Module], pieces: deque[Piece]) -> list[Tensor]:
        """Take each piece through all steps before the next, so that few frames are alive at once."""
        frames: list[Tensor] = []
        waiting = [(0, pieces.pop()) for _ in range(len(pieces))]
        while waiting:
            start, piece = waiting.pop()
            for done, step in enumerate(steps[start:], start + 1):
                step(piece, self)
                waiting += [(done, rest) for rest in piece.split()]
            frames += piece.settled()
        return frames
