"""What every admission rule provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

from torch import Tensor

from ..geometry import FRAMES_PER_LATENT

State = dict[str, Tensor]


class Scorer(ABC):
    """Scores one video, a block at a time. A patch that scores 0 never enters the bank."""

    rule: ClassVar[str]  # its name, which a run records

    @abstractmethod
    def __call__(self, frames: Tensor) -> Tensor:
        """From the `[n, H, W, 3]` bytes of the next whole latent frames: `[latent frames, rows, cols]` on the CPU."""

    def new_scene(self) -> None:  # noqa: B027 (a rule that ignores the sink has nothing to do)
        """Called before a block whose first latent frame becomes the sink."""

    @abstractmethod
    def state(self) -> State:
        """After a block: all that the next one needs but the last frame, as small CPU tensors that never change."""

    @abstractmethod
    def restore(self, state: State, last_frame: Tensor) -> None:
        """Go on exactly as the scorer that gave `state` would. `last_frame` is `[H, W, 3]` bytes on the device."""


class ScorerMaker(Protocol):
    def __call__(self, seed: int, bank_frames: float = 1.0) -> Scorer:
        """A video's own scorer, for a bank of that many latent frames' worth. The seed is for drawing lots."""


def last_of_each(frames: Tensor) -> Tensor:
    """The last frame of each latent frame. A video's first latent frame has only one."""
    return frames[(len(frames) - 1) % FRAMES_PER_LATENT :: FRAMES_PER_LATENT]
