"""What to make with Helios."""

from dataclasses import dataclass, field

from torch import Tensor

from ..errors import RecapError, check_range
from ..geometry import MAX_SECONDS, MAX_SIDE, Grid
from ..memory.bank import Bank
from ..memory.policy import MemorySettings
from ..request import MAX_SEED
from .model import Variant

FPS = 24
WIDTH, HEIGHT = 640, 384
SIDE_STEP = 64
CHUNK_FRAMES, CHUNK_PICTURES = 9, 33  # each chunk is decoded by itself, so its first latent frame is one picture
MAX_STEPS, MAX_GUIDANCE = 200, 30.0


def frames_for(seconds: float) -> int:
    check_range("The length in seconds", seconds, 1 / FPS, MAX_SECONDS)
    return round(seconds * FPS)


def check_sides(width: int, height: int) -> None:
    check_range("The width", width, SIDE_STEP, MAX_SIDE)
    check_range("The height", height, SIDE_STEP, MAX_SIDE)
    if width % SIDE_STEP or height % SIDE_STEP:
        raise RecapError(
            f"Helios needs sides that are multiples of {SIDE_STEP}; {width}x{height} is not. "
            f"It was trained at {WIDTH}x{HEIGHT}."
        )


@dataclass(frozen=True)
class HeliosRequest:
    """Making one checks it. Of `memory`, the sink's strength and the bank's size count."""

    variant: Variant  # with the steps and the guidance to use
    prompt: Tensor  # [tokens, 4096] UMT5 output
    negative: Tensor | None = None  # needed with guidance
    pictures: int = 60 * FPS
    width: int = WIDTH
    height: int = HEIGHT
    seed: int = 0
    memory: MemorySettings = field(default_factory=MemorySettings)

    def __post_init__(self) -> None:
        check_range("The number of pictures", self.pictures, 1, MAX_SECONDS * FPS)
        check_range("The seed", self.seed, 0, MAX_SEED)
        check_range("The number of steps", self.variant.steps, 1, MAX_STEPS)
        check_range("The guidance", self.variant.guidance, 1, MAX_GUIDANCE)
        check_sides(self.width, self.height)
        if self.variant.guidance > 1 and self.negative is None:
            raise RecapError(
                f"Helios-{self.variant.name} with a guidance of {self.variant.guidance:g} needs a negative prompt, "
                "even an empty one."
            )

    @property
    def grid(self) -> Grid:
        return Grid.of(self.width, self.height)

    @property
    def chunks(self) -> int:
        return -(-self.pictures // CHUNK_PICTURES)

    @property
    def steps(self) -> int:
        """Denoising steps in all. Distilled takes twice as many for its first chunk."""
        return (self.chunks + self.variant.distilled) * self.variant.stages * self.variant.steps

    def start_bank(self) -> Bank | None:
        return Bank.of_frames(self.memory.bank_frames, self.grid.tokens) if self.memory.bank_frames else None
