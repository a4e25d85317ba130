"""How each backbone was trained to be sampled. The weights do not reveal which one they are."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from .errors import RecapError, check_range
from .geometry import (
    FPS,
    LATENT_CHANNELS,
    MAX_SECONDS,
    PATCH,
    Grid,
    check_sides,
    frames_in,
    latent_frame_of,
)
from .hub import WAN_22_VAE, HubFile

Positions = Literal["window", "absolute"]

FOUR_STEPS = (1.0, 0.9375, 5 / 6, 0.625)  # 1000, 750, 500 and 250, warped with shift 5
SHOT_WORDS = "The scene transitions. "
MAX_STEPS, MAX_GUIDANCE = 200, 30.0


@dataclass(frozen=True)
class Backbone:
    """A sampling preset. Counts are latent frames; the window includes the sink and the block."""

    name: str
    checkpoint: HubFile | Path
    weights_key: str = "generator_ema"  # which copy to take from a file that holds several
    lora: HubFile | None = None
    vae: HubFile | Path | None = None  # None: the Wan 2.1 VAE
    prompts: Path | None = None  # ready-made embeddings by text, for a model that knows no others
    size: tuple[int, int] = (832, 480)
    fps: int = FPS
    channels: int = LATENT_CHANNELS  # of a latent
    patch: int = PATCH  # the side in pixels of what one token stands for
    block: int = 3
    window: int = 6
    sink: int = 0
    positions: Positions = "window"
    sigmas: tuple[float, ...] = FOUR_STEPS
    first_sigmas: tuple[float, ...] = FOUR_STEPS  # for the first block that is generated
    solver: Literal["renoise", "unipc"] = "renoise"
    whole_timesteps: bool = False  # the model is told its timestep without the fraction
    shot_words: str = ""  # what the prompt begins with in the block that opens a shot
    shot_gap: int = 0  # how far time skips there. A backbone with a gap keeps a sink for each shot.
    recache: bool = False  # encode the window again when the prompt changes
    trained_to_start: bool = False  # from a given image
    holds_image: bool = False  # such an image is one latent frame, held clean inside the first block
    terms: str = ""  # what a user must know before downloading

    @property
    def side_step(self) -> int:
        """What a video's width and height must be multiples of."""
        return self.patch

    @property
    def guided(self) -> bool:
        """Whether it takes a negative prompt."""
        return False

    @property
    def decodes_blocks_apart(self) -> bool:
        """Whether the decoder starts afresh at each block."""
        return False

    @property
    def block_seconds(self) -> float:
        return self.time_of(2) - self.time_of(1)

    def told(self, sigma: float) -> float:
        """A noise level as the model is told it."""
        return int(1000 * sigma) / 1000 if self.whole_timesteps else sigma

    def grid(self, width: int, height: int) -> Grid:
        check_sides(width, height, self.side_step)
        return Grid.of(width, height, self.patch)

    def size_of(self, latent_size: tuple[int, ...]) -> tuple[int, int]:
        """The width and height of the video whose latents have this shape."""
        return latent_size[-1] * self.patch // 2, latent_size[-2] * self.patch // 2

    def check_seconds(self, seconds: float) -> None:
        check_range("The length in seconds", seconds, 1 / self.fps, MAX_SECONDS)

    def frames_before(self, block: int) -> int:
        return frames_in(block * self.block)

    def blocks_for(self, frames: int) -> int:
        """The whole blocks that it takes to make this many frames."""
        return latent_frame_of(frames - 1) // self.block + 1

    def time_of(self, block: int) -> float:
        """The time in seconds of a block's first frame."""
        return self.frames_before(block) / self.fps

    def block_at(self, seconds: float) -> int:
        """The block with which something that is due at this time takes effect."""
        return -(-latent_frame_of(round(seconds * self.fps)) // self.block)


@dataclass(frozen=True)
class HeliosBackbone(Backbone):
    """Helios has no K/V cache, and decodes each block by itself, so that each opens with a single frame."""

    variant: str = "Distilled"
    steps: int = 2  # in each stage
    stages: int = 3
    guidance: float = 1.0

    def __post_init__(self) -> None:
        check_range("The number of steps", self.steps, 1, MAX_STEPS)
        check_range("The guidance", self.guidance, 1, MAX_GUIDANCE)
        if self.distilled and self.guidance != 1:
            raise RecapError("Helios-Distilled has its guidance built in. Leave the guidance at its default.")

    @property
    def distilled(self) -> bool:
        return self.variant == "Distilled"

    @property
    def guided(self) -> bool:
        return self.guidance > 1

    @property
    def side_step(self) -> int:
        return 64  # its first stage works at a quarter of the size

    @property
    def decodes_blocks_apart(self) -> bool:
        return True

    def with_settings(self, steps: int | None, guidance: float | None) -> "HeliosBackbone":
        """None keeps what it has."""
        steps, guidance = self.steps if steps is None else steps, self.guidance if guidance is None else guidance
        return replace(self, steps=steps, guidance=guidance)

    def frames_before(self, block: int) -> int:
        return block * frames_in(self.block)

    def blocks_for(self, frames: int) -> int:
        return -(-frames // frames_in(self.block))

    def block_at(self, seconds: float) -> int:
        return self.blocks_for(round(seconds * self.fps))


SELF_FORCING = Backbone("self-forcing", HubFile("gdhe17/Self-Forcing", "checkpoints/self_forcing_dmd.pt"))
INFINITE_FORCING = replace(
    SELF_FORCING,
    name="infinite-forcing",
    checkpoint=HubFile("SOTAMak1r/Infinite-Forcing", "ema_model.pt"),
    sink=1,
)
LONGLIVE = Backbone(
    "longlive",
    HubFile("Efficient-Large-Model/LongLive-1.3B", "models/longlive_base.pt"),
    weights_key="generator",
    lora=HubFile("Efficient-Large-Model/LongLive-1.3B", "models/lora.pt"),
    window=12,
    sink=3,
    recache=True,
    terms="Its weights are reported to be for non-commercial use only (CC BY-NC-SA 4.0).",
)
UNIPC_STEPS = tuple(5 * level / (1 + 4 * level) for level in (0.999 * left / 4 for left in (4, 3, 2, 1)))  # shift 5
LONGLIVE_2 = Backbone(
    "longlive-2",
    HubFile("Efficient-Large-Model/LongLive-2.0-5B", "model_bf16.pt"),
    weights_key="generator",
    vae=WAN_22_VAE,
    size=(1280, 704),
    fps=24,
    channels=48,
    patch=32,
    block=8,
    window=32,
    sink=8,
    positions="absolute",
    sigmas=UNIPC_STEPS,
    first_sigmas=UNIPC_STEPS,
    solver="unipc",
    whole_timesteps=True,
    shot_words=SHOT_WORDS,
    shot_gap=8,
    trained_to_start=True,
    holds_image=True,
)
CAUSAL_FORCING = Backbone(
    "causal-forcing",
    HubFile("zhuhz22/Causal-Forcing", "chunkwise/causal_forcing.pt"),
    weights_key="generator",
    window=21,
)
FRAMEWISE = Backbone(
    "causal-forcing-framewise",
    HubFile("zhuhz22/Causal-Forcing", "framewise/causal_forcing.pt"),
    block=1,
    window=21,
    trained_to_start=True,
)
TWO_STEPS = replace(
    FRAMEWISE,
    name="causal-forcing-2step",
    checkpoint=HubFile("zhuhz22/Causal-Forcing", "causal-forcing++/framewise-2step.pt"),
    sigmas=(1.0, 5 / 6),
)
ONE_STEP = replace(
    FRAMEWISE,
    name="causal-forcing-1step",
    checkpoint=HubFile("zhuhz22/Causal-Forcing", "causal-forcing++/framewise-1step.pt"),
    sigmas=(1.0,),
)

MINI_FOLDER = Path(__file__).with_name("mini")
MINI_CHECKPOINT, MINI_VAE, MINI_PROMPTS = (
    MINI_FOLDER / f"mini-{part}.safetensors" for part in ("backbone", "vae", "prompts")
)
MINI = Backbone("mini", MINI_CHECKPOINT, vae=MINI_VAE, prompts=MINI_PROMPTS, size=(128, 128), sink=1)

BACKBONES = {
    backbone.name: backbone
    for backbone in (
        *(SELF_FORCING, INFINITE_FORCING, LONGLIVE, LONGLIVE_2),
        *(CAUSAL_FORCING, FRAMEWISE, TWO_STEPS, ONE_STEP, MINI),
    )
}

HELIOS = HeliosBackbone(
    "helios", HubFile("BestWishYsh/Helios-Distilled", "model_index.json"), size=(640, 384), fps=24, block=9
)
HELIOS_VARIANTS = {
    "Base": replace(HELIOS, variant="Base", steps=50, stages=1, guidance=5.0),
    "Mid": replace(HELIOS, variant="Mid", steps=20, guidance=5.0),
    "Distilled": HELIOS,
}

EVERY_BACKBONE = BACKBONES | {HELIOS.name: HELIOS}  # BACKBONES are those that ComfyUI can hold as a MODEL
