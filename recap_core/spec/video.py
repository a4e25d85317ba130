"""The video that is asked for, apart from its prompts, start and pins."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Protocol, TypeVar

from ..errors import RecapError, check_range
from ..files.own import is_own, lacks_file, load_own
from ..geometry import MAX_SECONDS, Grid
from ..memory import POLICIES, Memory, MemorySettings
from ..memory.bank import Bank
from ..memory.recap import RecapMemory
from ..memory.shots import ShotMemory
from ..presets import SELF_FORCING, Backbone, HeliosBackbone
from .seeds import MAX_SEED


class Timed(Protocol):
    """A prompt, or a timeline's line that will become one."""

    @property
    def seconds(self) -> float: ...

    @property
    def label(self) -> str: ...


T = TypeVar("T", bound=Timed)


class MemorySize(NamedTuple):
    slots: int  # of the K/V cache, without pins
    bank: int  # patches; 0 without a bank


@dataclass(frozen=True)
class VideoSpec:
    """The defaults are the paper's. A side that is None is the one that the backbone was trained at."""

    backbone: Backbone = SELF_FORCING
    seconds: float = 60  # in all, any start included
    width: int | None = None
    height: int | None = None
    seed: int = 0
    memory: MemorySettings = field(default_factory=MemorySettings)

    def __post_init__(self) -> None:
        self.backbone.check_seconds(self.seconds)
        check_range("The seed", self.seed, 0, MAX_SEED)
        if not lacks_file(self.memory.policy):  # a run that was made with one must still open
            _ = self.memory_size

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.backbone.size
        return width if self.width is None else self.width, height if self.height is None else self.height

    @property
    def grid(self) -> Grid:
        return self.backbone.grid(*self.size)

    @property
    def frames(self) -> int:
        return round(self.seconds * self.backbone.fps)

    @property
    def blocks(self) -> int:
        return self.backbone.blocks_for(self.frames)

    @property
    def latent_frames(self) -> int:
        return self.blocks * self.backbone.block

    @property
    def block_size(self) -> tuple[int, ...]:
        """The shape of one block's latents."""
        return self.backbone.channels, self.backbone.block, *self.grid.latent_size

    @property
    def memory_size(self) -> MemorySize:
        if isinstance(self.backbone, HeliosBackbone):
            return _helios_memory_size(self.memory, self.grid)
        return _memory_size(self._policy, self.memory, self.backbone, self.grid)

    @property
    def has_bank(self) -> bool:
        return self.memory_size.bank > 0

    def frames_of(self, block: int) -> int:
        """How many of a block's frames are in the video."""
        return min(self.frames, self.backbone.frames_before(block + 1)) - self.backbone.frames_before(block)

    def start_memory(self) -> Memory:
        return self._policy(self.memory, self.backbone, self.grid)

    def schedule(self, prompts: Iterable[T], begun: int = 0) -> dict[int, T]:
        """Each prompt under the block where it takes effect, in order. Of several there, the latest wins.

        One with a label was placed by a user, and must get its turn, unless the `begun` blocks have passed it.
        """
        backbone, prompts = self.backbone, sorted(prompts, key=lambda prompt: prompt.seconds)
        winners = {backbone.block_at(prompt.seconds): prompt for prompt in prompts}
        if 0 not in winners and not begun:
            first = prompts[0].label if prompts else ""
            cure = f" {first} comes later: put a prompt before it, or make its time 0:00." if first else ""
            raise RecapError(f"There is no prompt for the start of the video.{cure}")
        if isinstance(backbone, HeliosBackbone) and len(prompts) > 1:
            raise RecapError("Helios takes one prompt for the whole video, not a timeline.")
        for prompt in (prompt for prompt in prompts if prompt.label):
            if winners[block := backbone.block_at(prompt.seconds)] is not prompt and block >= begun:
                raise RecapError(
                    f"{prompt.label} would never be used: the next prompt takes effect in the same block, at "
                    f"{backbone.time_of(block):.2f} s. Keep them {backbone.block_seconds:.3g} s apart."
                )
        return winners

    @property
    def _policy(self) -> type[Memory]:
        if is_own(self.memory.policy):
            return load_own(self.memory.policy, "memory")
        if self.memory.policy not in POLICIES:
            raise RecapError(f"There is no memory named {self.memory.policy!r}. Choose from {', '.join(POLICIES)}.")
        policy = POLICIES[self.memory.policy]
        return ShotMemory if policy is RecapMemory and self.backbone.shot_gap else policy


def seconds_for(frames: int, backbone: Backbone) -> float:
    """A length that was given in frames."""
    check_range("The number of frames", frames, 1, MAX_SECONDS * backbone.fps)
    return frames / backbone.fps


@lru_cache
def _memory_size(policy: type[Memory], settings: MemorySettings, backbone: Backbone, grid: Grid) -> MemorySize:
    memory = policy(settings, backbone, grid)
    return MemorySize(memory.capacity, memory.bank.capacity if memory.bank else 0)


def _helios_memory_size(settings: MemorySettings, grid: Grid) -> MemorySize:
    if settings != MemorySettings(sink_strength=settings.sink_strength, bank_frames=settings.bank_frames):
        raise RecapError(
            "Helios keeps its own history, so a window, a sink size, positions or another memory does not apply to it."
        )
    bank = Bank.of_frames(settings.bank_frames, grid.tokens).capacity if settings.bank_frames else 0
    return MemorySize(bank, bank)
