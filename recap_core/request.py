"""What to make (`Request`), with what (`Models`), and how to run it (`Tuning`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from .errors import RecapError
from .geometry import FPS, PATCH, Grid
from .memory import Memory, MemorySettings
from .memory.recap import RecapMemory
from .model.fingerprint import Fingerprint
from .model.forward import Transformer
from .novelty.scorer import ScorerMaker
from .presets import SELF_FORCING, Backbone, HeliosBackbone
from .spec.models import ModelSpec
from .spec.video import VideoSpec, seconds_for
from .vae.stream import Decoder


@dataclass(frozen=True)
class Prompt:
    """`[tokens, 4096]` UMT5 output, in force from the first block that starts at or after `seconds`."""

    embeds: Tensor
    seconds: float = 0.0
    cut: bool = False  # forget the recent frames there; the sink and the bank stay
    label: str = ""  # where a user placed it, such as "Line 3". A prompt that has one must get its turn.


@dataclass(frozen=True)
class Pin:
    """Patches that are in the bank from the first block on and never leave. They take none of its room."""

    latents: Tensor  # [channels, block, h, w]: the block that they are taken from
    patches: Tensor  # [n]: `latent frame * tokens in each + row * cols + col` within it
    tiles: Tensor  # [n, 16, 16, 3] bytes: what they look like
    embeds: Tensor | None = None  # the prompt under which the block is encoded; None: the video's first


def pinnable(memory: Memory) -> RecapMemory:
    if not (isinstance(memory, RecapMemory) and memory.bank):
        raise RecapError("Pins and carried banks go into RECAP's novelty bank, which is off. Switch it on.")
    return memory


def check_pins(video: VideoSpec, pins: tuple[Pin, ...]) -> None:
    """Refuse a video that can take no pins, or not these."""
    backbone, grid = video.backbone, video.grid
    if isinstance(backbone, HeliosBackbone):
        raise RecapError("A pin or a carried bank does not apply to Helios.")
    pinnable(video.start_memory()).reserve(sum(len(pin.patches) for pin in pins))
    for pin in pins:
        if pin.latents.shape != (backbone.channels, backbone.block, *grid.latent_size):
            raise RecapError(
                "What is pinned or carried comes from a {}x{} video".format(*backbone.size_of(pin.latents.shape))
                + f" in blocks of {pin.latents.shape[1]}, and this one is "
                + "{}x{} in blocks of {}.".format(*video.size, backbone.block)
            )
        inside = ((pin.patches >= 0) & (pin.patches < backbone.block * grid.tokens)).all()
        if not inside or pin.tiles.shape != (*pin.patches.shape, PATCH, PATCH, 3):
            raise RecapError("A pin's patches do not fit its block or its tiles.")


def check_given(video: VideoSpec, given: Tensor) -> None:
    """Refuse latents that this video cannot start with."""
    backbone = video.backbone
    if given.ndim != 4 or len(given) != backbone.channels:
        raise RecapError(f"The start latents are {list(given.shape)}, not those of a {backbone.name} video.")
    if given.shape[2:] != video.grid.latent_size:
        sizes = (*backbone.size_of(given.shape), *video.size)
        raise RecapError("The start latents are of a {}x{} video, not {}x{}.".format(*sizes))
    if (count := given.shape[1]) % backbone.block:
        raise RecapError(
            f"The start has {count} latent frames, but {backbone.name} takes whole blocks of {backbone.block}."
        )
    if count > video.latent_frames:
        raise RecapError(
            f"The start already has {count} latent frames, and the length asked for is only "
            f"{video.latent_frames}. The length is the total, the start included."
        )
    if not given.isfinite().all():
        raise RecapError("The start latents hold NaN or infinity.")


@dataclass(frozen=True)
class Past:
    """What the given frames bring along when they are the finished part of an earlier run."""

    name: str
    fingerprint: Fingerprint  # of the model that made them
    seeds: Mapping[int, int]  # each under the first latent frame that it made; earlier ones were given to that run too
    tiles: Mapping[int, Tensor]  # the `[16, 16, 3]` bytes of each patch that its bank admitted
    admission: str | None = None  # the rule that scored them, where it is known


@dataclass(frozen=True)
class Request:
    """Everything that decides a video, apart from the weights. Making one checks it."""

    prompts: tuple[Prompt, ...]
    pictures: int = 60 * FPS  # the length in frames, a start included
    width: int = 832
    height: int = 480
    seed: int = 0
    backbone: Backbone = SELF_FORCING
    memory: MemorySettings = field(default_factory=MemorySettings)
    given: Tensor | None = None  # [channels, latent frames, h, w] to start from, in the transformer's scale
    scores: Tensor | None = None  # [latent frames, rows, cols]: settled scores for the first of them
    past: Past | None = None
    pins: tuple[Pin, ...] = ()
    negative: Tensor | None = None  # the prompt to steer away from, for a backbone with guidance

    @classmethod
    def of(
        cls,
        video: VideoSpec,
        prompts: tuple[Prompt, ...],
        *,
        given: Tensor | None = None,
        scores: Tensor | None = None,
        past: Past | None = None,
        pins: tuple[Pin, ...] = (),
        negative: Tensor | None = None,
    ) -> "Request":
        backbone, (width, height) = video.backbone, video.size
        return cls(
            prompts,
            video.frames,
            width,
            height,
            video.seed,
            backbone,
            video.memory,
            given,
            scores,
            past,
            pins,
            negative,
        )

    def __post_init__(self) -> None:
        _ = self.prompts_by_block
        if self.given is not None:
            check_given(self.video, self.given)
        if self.pins:
            check_pins(self.video, self.pins)
        if self.backbone.guided and self.negative is None:
            raise RecapError("With a guidance above 1, the backbone needs a negative prompt, even an empty one.")

    @cached_property
    def video(self) -> VideoSpec:
        seconds = seconds_for(self.pictures, self.backbone)
        return VideoSpec(self.backbone, seconds, self.width, self.height, self.seed, self.memory)

    @cached_property
    def prompts_by_block(self) -> dict[int, Prompt]:
        return self.video.schedule(self.prompts)

    @property
    def grid(self) -> Grid:
        return self.video.grid

    @property
    def latent_frames(self) -> int:
        return self.video.latent_frames

    @property
    def blocks(self) -> int:
        return self.video.blocks

    @property
    def given_latent_frames(self) -> int:
        return 0 if self.given is None else self.given.shape[1]

    @property
    def pinned_patches(self) -> int:
        return sum(len(pin.patches) for pin in self.pins)

    @property
    def seeds(self) -> dict[int, int]:
        """Each seed under the first latent frame that it makes, those of the run that is continued included."""
        earlier, given = self.past.seeds.items() if self.past else (), self.given_latent_frames
        return {first: seed for first, seed in earlier if first < given} | {given: self.seed}

    def start_memory(self) -> Memory:
        memory = self.video.start_memory()
        if self.pins:
            pinnable(memory).reserve(self.pinned_patches)
        return memory


@dataclass(frozen=True)
class Models:
    """Loaded weights. They hold no state, so any number of runs can share them."""

    transformer: Transformer
    decoder: Decoder | None = None  # needed for frames, and so for the bank
    scorer: ScorerMaker | None = None  # needed for the bank
    spec: ModelSpec | None = None  # what they were loaded from, which a run records

    @property
    def device(self) -> torch.device:
        return self.transformer.device

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of(self.transformer)


@dataclass(frozen=True)
class Tuning:
    """Choices that change a run's time and memory, and not its video."""

    cache_in_ram: bool | None = None  # None: only if the run would not fit otherwise
    decoder_in_ram: bool | None = None
    weights_in_ram: bool | None = None  # Helios's; ComfyUI or the loader places any other backbone's
    free_bytes: float | None = None  # device memory that the run may take; None: all that is free
    measure_attention: bool = False  # in each block's last denoising pass
