"""What to make (`Request`), with what (`Models`), and how to run it (`Tuning`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

from .errors import RecapError, check_range
from .geometry import FPS, LATENT_CHANNELS, MAX_SECONDS, PATCH, Grid, frames_in, latent_frames_for
from .memory import POLICIES, Memory, MemorySettings
from .memory.recap import RecapMemory
from .model.fingerprint import Fingerprint
from .model.forward import Transformer
from .novelty.scorer import ScorerMaker
from .presets import SELF_FORCING, Backbone
from .vae.stream import Decoder

MAX_SEED = 2**64 - 1


@dataclass(frozen=True)
class Prompt:
    """`[tokens, 4096]` UMT5 output, in force from the first block that starts at or after `frame`."""

    embeds: Tensor
    frame: int = 0
    cut: bool = False  # forget the recent frames there; the sink and the bank stay
    label: str = ""  # where a user placed it, such as "Line 3". A prompt that has one must get its turn.

    def block(self, frames: int) -> int:
        """The first block, of `frames` latent frames each, that is made under this prompt."""
        return -(-self.frame // frames)


@dataclass(frozen=True)
class Pin:
    """Patches that are in the bank from the first block on and never leave. They take none of its room."""

    latents: Tensor  # [16, block, height / 8, width / 8]: the block that they are taken from
    patches: Tensor  # [n]: `frame * tokens per frame + row * cols + col` within it
    tiles: Tensor  # [n, 16, 16, 3] bytes: what they look like
    embeds: Tensor | None = None  # the prompt under which the block is encoded; None: the video's first


def pinnable(memory: Memory) -> RecapMemory:
    if not (isinstance(memory, RecapMemory) and memory.bank):
        raise RecapError("Pins and carried banks go into RECAP's novelty bank, which is off. Switch it on.")
    return memory


@dataclass(frozen=True)
class Past:
    """What the given frames bring along when they are the finished part of an earlier run."""

    name: str
    fingerprint: Fingerprint  # of the model that made them
    seeds: Mapping[int, int]  # each under the first frame that it made; earlier frames were given to that run too
    tiles: Mapping[int, Tensor]  # the `[16, 16, 3]` bytes of each patch that its bank admitted
    admission: str | None = None  # the rule that scored them, where it is known


@dataclass(frozen=True)
class Request:
    """Everything that decides a video, apart from the weights. Making one checks it."""

    prompts: tuple[Prompt, ...]
    pictures: int = 60 * FPS  # in all, given frames included
    width: int = 832
    height: int = 480
    seed: int = 0
    backbone: Backbone = SELF_FORCING
    memory: MemorySettings = field(default_factory=MemorySettings)
    given: Tensor | None = None  # [16, frames, height / 8, width / 8] to start from, in the transformer's scale
    scores: Tensor | None = None  # [frames, rows, cols]: settled scores for the first frames
    past: Past | None = None
    pins: tuple[Pin, ...] = ()

    def __post_init__(self) -> None:
        check_range("The number of pictures", self.pictures, 1, MAX_SECONDS * FPS)
        check_range("The seed", self.seed, 0, MAX_SEED)
        self._check_prompts()
        self.start_memory()
        if self.given is not None:
            self._check_given(self.given)
        for pin in self.pins:
            self._check_pin(pin)

    @property
    def grid(self) -> Grid:
        return Grid.of(self.width, self.height)

    @property
    def latent_frames(self) -> int:
        return latent_frames_for(self.pictures, self.backbone.block)

    @property
    def blocks(self) -> int:
        return self.latent_frames // self.backbone.block

    @property
    def given_latent_frames(self) -> int:
        return 0 if self.given is None else self.given.shape[1]

    @property
    def seeds(self) -> dict[int, int]:
        """Each seed under the first frame that it makes, those of the run that is continued included."""
        earlier = self.past.seeds.items() if self.past else ()
        return {frame: seed for frame, seed in earlier if frame < self.given_latent_frames} | {
            self.given_latent_frames: self.seed
        }

    @property
    def prompts_by_block(self) -> dict[int, Prompt]:
        """Each prompt under the block where it takes effect, in order. Of several there, the latest wins."""
        return {prompt.block(self.backbone.block): prompt for prompt in sorted(self.prompts, key=lambda p: p.frame)}

    def time_of(self, block: int) -> float:
        """The time in seconds of a block's first picture."""
        return frames_in(block * self.backbone.block) / FPS

    def start_memory(self) -> Memory:
        if self.memory.policy not in POLICIES:
            raise RecapError(f"There is no memory named {self.memory.policy!r}. Choose from {', '.join(POLICIES)}.")
        memory = POLICIES[self.memory.policy](self.memory, self.backbone, self.grid)
        if self.pins:
            pinnable(memory).reserve(sum(len(pin.patches) for pin in self.pins))
        return memory

    def _check_prompts(self) -> None:
        winners = self.prompts_by_block
        if 0 not in winners:
            first = next((prompt.label for prompt in winners.values()), "")
            cure = f" {first} comes later: put a prompt before it, or make its time 0:00." if first else ""
            raise RecapError(f"There is no prompt for the start of the video.{cure}")
        for prompt in (prompt for prompt in self.prompts if prompt.label):
            if (block := prompt.block(self.backbone.block)) >= self.blocks:
                raise RecapError(
                    f"{prompt.label} would take effect at {self.time_of(block):.2f} s, but the video ends at "
                    f"{self.pictures / FPS:g} s. Make the video longer, or move or remove that prompt."
                )
            if winners[block] is not prompt:
                raise RecapError(
                    f"{prompt.label} would never be used: the next prompt takes effect in the same block, at "
                    f"{self.time_of(block):.2f} s. Keep them {self.time_of(2) - self.time_of(1):g} s apart."
                )

    def _check_pin(self, pin: Pin) -> None:
        block, (height, width) = self.backbone.block, pin.latents.shape[-2:]
        if pin.latents.shape != (LATENT_CHANNELS, block, *self.grid.latent_size):
            raise RecapError(
                f"What is pinned or carried comes from a {8 * width}x{8 * height} video in blocks of "
                f"{pin.latents.shape[1]}, and this one is {self.width}x{self.height} in blocks of {block}."
            )
        inside = ((pin.patches >= 0) & (pin.patches < block * self.grid.tokens)).all()
        if not inside or pin.tiles.shape != (*pin.patches.shape, PATCH, PATCH, 3):
            raise RecapError("A pin's patches do not fit its block or its tiles.")

    def _check_given(self, given: Tensor) -> None:
        if given.ndim != 4 or len(given) != LATENT_CHANNELS:
            raise RecapError(f"The start latents are {list(given.shape)}, not those of a Wan 2.1 video.")
        if given.shape[2:] != self.grid.latent_size:
            size = f"{8 * given.shape[3]}x{8 * given.shape[2]}"
            raise RecapError(f"The start latents are of a {size} video, not {self.width}x{self.height}.")
        if self.given_latent_frames % self.backbone.block:
            raise RecapError(
                f"The start has {self.given_latent_frames} latent frames, but {self.backbone.name} "
                f"takes whole blocks of {self.backbone.block}."
            )
        if self.given_latent_frames > self.latent_frames:
            raise RecapError(
                f"The start already has {self.given_latent_frames} latent frames, and the length asked for is only "
                f"{self.latent_frames}. The length is the total, the start included."
            )
        if not given.isfinite().all():
            raise RecapError("The start latents hold NaN or infinity.")


@dataclass(frozen=True)
class Models:
    """Loaded weights. They hold no state, so any number of runs can share them."""

    transformer: Transformer
    decoder: Decoder | None = None  # needed for pictures, and so for the bank
    scorer: ScorerMaker | None = None  # needed for the bank


@dataclass(frozen=True)
class Tuning:
    """Choices that change a run's time and memory. Only `compile` changes its rounding."""

    cache_in_ram: bool | None = None  # None: only if the run would not fit otherwise
    decoder_in_ram: bool | None = None
    free_bytes: float | None = None  # device memory that the run may take; None: all that is free
    compile: bool = False
    measure_attention: bool = False  # in each block's last denoising pass
    overlap: bool = False  # on a GPU, decode and score on a second stream beside the clean pass
