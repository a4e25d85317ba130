"""What a memory policy is asked, and the settings that it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from ..errors import RecapError, check_range
from ..geometry import Grid
from ..model.cache import KVCache, Tap
from ..presets import Backbone, Positions
from .bank import Bank, Turnover
from .layout import Layout

MIN_STRENGTH, MAX_STRENGTH = 0.01, 100.0
MAX_BANK_FRAMES = 32
MAX_WINDOW = 256


@dataclass(frozen=True)
class MemorySettings:
    """The defaults are the paper's. Counts are latent frames, and None leaves a size to the backbone."""

    policy: str = "recap"
    sink_strength: float = 5.0  # lambda: how many times the sink counts; 1 is not reinforced
    bank_frames: float = 1.0  # the bank's size, in latent frames' worth of patches; 0 is off
    window: int | None = None
    sink_frames: int | None = None
    positions: Positions | None = None

    def __post_init__(self) -> None:
        check_range("The sink strength", self.sink_strength, MIN_STRENGTH, MAX_STRENGTH)
        check_range("The bank's size in latent frames", self.bank_frames, 0, MAX_BANK_FRAMES)
        if self.window is not None:
            check_range("The window", self.window, 1, MAX_WINDOW)
        if self.sink_frames is not None:
            check_range("The sink's size in latent frames", self.sink_frames, 0, MAX_WINDOW)
        if self.positions not in (None, "window", "absolute"):
            raise RecapError(f"Positions are 'window' or 'absolute', not {self.positions!r}.")


BASELINE = MemorySettings(sink_strength=1, bank_frames=0)


class Memory(ABC):
    """One video's memory. Making one allocates nothing on a device and refuses impossible settings.

    For each block the rollout calls `recall`, runs the passes, and calls `observe` if there is a bank.
    """

    capacity: int  # the most cache slots ever in use, the current block's included
    bank: Bank | None = None

    def __init__(self, settings: MemorySettings, backbone: Backbone, grid: Grid) -> None:
        self.settings, self.backbone, self.grid = settings, backbone, grid
        self.layout = Layout(grid.tokens)

    @abstractmethod
    def recall(self, cache: KVCache, first: int, count: int) -> None:
        """Open the block of `count` latent frames that starts at `first`, and arrange what it remembers.

        The block before it, if any, is still in the first slots of the cache.
        """

    @abstractmethod
    def cut(self) -> None:
        """Forget the recent latent frames."""

    def scene(self, first: int) -> None:
        """The block that starts at `first`, and has yet to be recalled, opens a new scene."""
        self.cut()

    def tap(self, cache: KVCache, step: int | None) -> Tap | None:
        """A function to run inside a denoising step of the open block, or (None) inside its clean pass."""
        return None

    def observe(self, first: int, scores: Tensor) -> Turnover:
        """Offer the open block's patches to the bank, with their `[latent frames, rows, cols]` scores."""
        raise NotImplementedError

    def rewind(self, first: int, available: int) -> int:
        """Forget up to `available` latent frames that a new prompt should encode again. Give the earliest."""
        return first
