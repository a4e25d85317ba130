"""What to make (`Request`), with what (`Models`), and how to run it (`Tuning`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ..errors import RecapError, check_range
from ..files.blocks import BlockRecord, KeptBlock
from ..files.digests import digest_all
from ..geometry import FPS, Grid
from ..memory import Memory, MemorySettings
from ..model.backends import choose_backend
from ..model.fingerprint import Fingerprint
from ..model.forward import Transformer
from ..novelty.scorer import ScorerMaker
from ..presets import SELF_FORCING, Backbone
from ..spec.models import ModelSpec
from ..spec.seeds import MAX_SEED
from ..spec.video import VideoSpec, seconds_for
from ..vae.stream import Decoder
from .inputs import Past, Pin, Source, check_given, check_latents, check_pins, is_held, pinnable

T = TypeVar("T")


@dataclass(frozen=True)
class Prompt:
    """`[tokens, 4096]` UMT5 output, in force from the first block that starts at or after `seconds`."""

    embeds: Tensor
    seconds: float = 0.0
    cut: bool = False  # forget the recent frames there; the sink and the bank stay
    label: str = ""  # where a user placed it, such as "Line 3". A prompt that has one must get its turn.
    scene: bool = False  # a cut to a new place, whose first latent frame becomes the sink
    seed: int | None = None  # for as long as it is in force, in the place of the video's
    text: str = ""  # its words, where they are known
    announced: Tensor | None = None  # the same after a backbone's `shot_words`, for the block that opens a scene
    image: np.ndarray | None = None  # RGB or RGBA bytes that its shot opens on. It waits for the video's size and VAE.
    opening: Tensor | None = None  # the latents of such an image, in the place of it

    def __post_init__(self) -> None:
        check_range("A prompt's seed", self.seed or 0, 0, MAX_SEED)


def check_opening(video: VideoSpec, prompt: Prompt, given_latent_frames: int) -> None:
    """Refuse an image that the prompt's shot cannot open on."""
    name = prompt.label or "A prompt"
    if prompt.opening is None:
        raise RecapError(f"{name} has an image that is not encoded yet. Use build_request, with a VAE.")
    if video.backbone.block_at(prompt.seconds) * video.backbone.block < max(1, given_latent_frames):
        raise RecapError(f"{name} has an image, but it is the start that opens the video. Move it later.")
    check_latents(video, prompt.opening, "An opening's", is_held(prompt.opening, video.backbone))
    if prompt.opening.shape[1] not in (1, video.backbone.block):
        raise RecapError(f"{name} opens on {prompt.opening.shape[1]} latent frames, not on one block.")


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
    source: Source | None = None
    reused: Sequence[KeptBlock] = ()  # its own first blocks, as an earlier run made them

    @classmethod
    def of(
        cls,
        video: VideoSpec,
        prompts: tuple[Prompt, ...],
        *,
        given: Tensor | None = None,
        past: Past | None = None,
        pins: tuple[Pin, ...] = (),
        negative: Tensor | None = None,
        source: Source | None = None,
    ) -> "Request":
        made = (video.frames, *video.size, video.seed, video.backbone, video.memory)
        return cls(prompts, *made, given=given, past=past, pins=pins, negative=negative, source=source)

    def __post_init__(self) -> None:
        for prompt in self.prompts_by_block.values():
            if prompt.image is not None or prompt.opening is not None:
                check_opening(self.video, prompt, 0 if self.given is None else self.given.shape[1])
        if self.given is not None:
            check_given(self.video, self.given)
        if self.source:
            check_latents(self.video, self.source.latents, "The source")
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
    def prompts_as_read(self) -> dict[int, Prompt]:
        """The same, for a backbone that is told of a new shot: that block alone reads the announced text."""
        prompts = dict(self.prompts_by_block)
        for block, prompt in self.prompts_by_block.items():
            if block and prompt.scene and prompt.announced is not None and self.backbone.shot_words:
                prompts[block] = replace(prompt, embeds=prompt.announced)
                prompts.setdefault(block + 1, Prompt(prompt.embeds))
        return prompts

    @property
    def held(self) -> Tensor | None:
        """A start of one latent frame, which stays as it is while the rest of the first block is made around it."""
        return self.held_in(0)

    def held_in(self, block: int) -> Tensor | None:
        """That, or the same for a shot that opens on an image."""
        given = self._openings.get(block) if block else self.given
        return given if given is not None and is_held(given, self.backbone) else None

    @cached_property
    def _openings(self) -> dict[int, Tensor]:
        return {at: p.opening for at, p in self.prompts_by_block.items() if p.opening is not None and at < self.blocks}

    @cached_property
    def scenes(self) -> tuple[int, ...]:
        """The block that opens each scene after the first."""
        return scenes_of(self.prompts_by_block)

    def prompt_at(self, block: int) -> Prompt:
        return _in_force(self.prompts_by_block, block, self.prompts[0])

    def text_of(self, pin: Pin) -> Tensor:
        return self.prompt_at(self.backbone.block_at(pin.seconds)).embeds if pin.embeds is None else pin.embeds

    @cached_property
    def pins_by_block(self) -> dict[int, list[Pin]]:
        """Those that start within the video, under the block where they do, in order."""
        pins: dict[int, list[Pin]] = {}
        for pin in self.pins:
            pins.setdefault(self.backbone.block_at(pin.seconds), []).append(pin)
        return {block: pins[block] for block in sorted(pins) if block < self.blocks}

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
        """Those that come before the first block that it makes."""
        if self.past:
            return self.past.resumes * self.backbone.block
        return 0 if self.given is None or self.held is not None else self.given.shape[1]

    @cached_property
    def inputs(self) -> Mapping[int, KeptBlock]:
        """The blocks that it is given: those of its start, or of the run that it goes on from."""
        if self.past or self.given is None:
            return self.past.blocks if self.past else {}
        blocks = self.given.float().split(self.backbone.block, 1) if self.given_latent_frames else ()
        return {index: KeptBlock.of(BlockRecord(latents)) for index, latents in enumerate(blocks)}

    @cached_property
    def known(self) -> Mapping[int, KeptBlock]:
        """The blocks that need no denoising."""
        whole = {at: latents for at, latents in self._openings.items() if self.held_in(at) is None}
        stills = {at: KeptBlock.of(BlockRecord(latents.float())) for at, latents in whole.items()}
        return {**stills, **self.inputs, **dict(enumerate(self.reused))}

    @property
    def pinned_patches(self) -> int:
        return sum(len(pin.patches) for pin in self.pins)

    @cached_property
    def seeds(self) -> dict[int, int]:
        """Each seed under the first latent frame that it makes, those of the run that is continued included."""
        earlier, given = self.past.seeds if self.past else {}, self.given_latent_frames
        seeds = {first: seed for first, seed in earlier.items() if first < given} | {given: self.seed}
        if later := [first for index in self.inputs if (first := index * self.backbone.block) > given]:
            seeds[later[0]] = _in_force(earlier, later[0], self.seed)
            seeds |= {first: seed for first, seed in earlier.items() if first > later[0]}
        return seeds

    def seed_at(self, block: int) -> int:
        own = self.prompt_at(block).seed
        return _in_force(self.seeds, block * self.backbone.block, self.seed) if own is None else own

    def start_memory(self) -> Memory:
        memory = self.video.start_memory()
        if self.pins:
            pinnable(memory).reserve(self.pinned_patches)
        return memory


def scenes_of(prompts_by_block: Mapping[int, Prompt]) -> tuple[int, ...]:
    return tuple(block for block, prompt in prompts_by_block.items() if block and prompt.scene)


def _in_force(changes: Mapping[int, T], at: int, before: T) -> T:
    return changes.get(max((start for start in changes if start <= at), default=-1), before)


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

    @cached_property
    def decoder_digest(self) -> str:
        """Of its weights, and of its flags, such as the scale that a tiny decoder takes."""
        if self.decoder is None:
            return ""
        flags = {name: value for name, value in vars(self.decoder).items() if isinstance(value, bool)}
        return digest_all([flags, *self.decoder.state_dict().values()])

    def backend(self, memory: MemorySettings) -> str:
        """The name of the attention back end that a video with this memory runs on."""
        model = self.transformer
        return choose_backend(model.device, model.dtype, model.attention, memory.sink_strength != 1)

    def arithmetic(self, memory: MemorySettings) -> tuple[object, ...]:
        """What decides how its sums are rounded."""
        return self.transformer.dtype, self.backend(memory)


@dataclass(frozen=True)
class Tuning:
    """Choices that change a run's time and memory, and not its video."""

    cache_in_ram: bool | None = None  # None: only if the run would not fit otherwise
    decoder_in_ram: bool | None = None
    weights_in_ram: bool | None = None  # Helios's; ComfyUI or the loader places any other backbone's
    free_bytes: float | None = None  # device memory that the run may take; None: all that is free
    measure_attention: bool = False  # in each block's last denoising pass
