"""Helios, block by block.

The stock pipeline keeps a whole video on the device. So it is called for one block at a time, and given the
first and the latest latents as the start of a video to go on from, which yields the same blocks.
"""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..devices import free_memory
from ..errors import RecapError, require
from ..memory import MemorySettings
from ..memory.bank import Bank, Turnover
from ..model.fingerprint import Fingerprint
from ..model.text import fit_embeds
from ..novelty.scorer import Scorer, ScorerMaker
from ..presets import HeliosBackbone
from ..request import Request, Tuning
from ..sampling.block import Block, StageHook
from ..spec.models import ModelSpec
from ..spec.video import VideoSpec
from .attention import RecapAttention
from .model import Helios

HISTORY = 19  # latent frames
# Estimates. A pass holds six float32 modulation values for each token and channel, twice, and some more besides.
BYTES_PER_ACTIVATION = 100
BYTES_PER_DECODED_PIXEL = 20_000
HISTORY_TOKENS = 2.5  # in latent frames at full size


@dataclass(frozen=True)
class HeliosModels:
    """What `Models` is to a causal Wan backbone. The pipeline has its own VAE."""

    helios: Helios
    device: torch.device
    scorer: ScorerMaker | None = None
    spec: ModelSpec | None = None

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of_weights(self.helios.pipeline.transformer)

    @property
    def decoder_digest(self) -> str:
        return "helios"  # it decodes every block, so none of its clips is used again

    def arithmetic(self, memory: MemorySettings) -> tuple[object, ...]:
        """Its steps are diffusers' code, which its fingerprint does not run."""
        return self.helios.pipeline.transformer.dtype, require("diffusers").__version__

    def device_bytes(self, video: VideoSpec) -> int:
        """With nothing offloaded: the weights, the bank, and the larger of a pass and a decode."""
        transformer, (width, height) = self.helios.pipeline.transformer, video.size
        dim = transformer.config.num_attention_heads * transformer.config.attention_head_dim
        bank = 2 * len(transformer.blocks) * dim * transformer.dtype.itemsize * video.memory_size.bank
        one_pass = (video.backbone.block + HISTORY_TOKENS) * video.grid.tokens * dim * BYTES_PER_ACTIVATION
        return self.helios.weight_bytes + bank + int(max(one_pass, width * height * BYTES_PER_DECODED_PIXEL))


def helios_blocks(
    models: HeliosModels, request: Request, tuning: Tuning, on_stage: StageHook
) -> Generator[Block, None, None]:
    video, backbone, device, strength = request.video, request.backbone, models.device, request.memory.sink_strength
    bank = Bank(video.memory_size.bank) if video.has_bank else None
    if bank and not models.scorer:
        raise RecapError("The bank needs a flow method to score patches.")
    scorer = models.scorer(request.seed, request.memory.bank_frames) if bank and models.scorer else None
    offload = tuning.weights_in_ram
    if offload is None:
        free = free_memory(device) if tuning.free_bytes is None else tuning.free_bytes
        offload = device.type != "cpu" and models.device_bytes(video) > free
    stepper, attention = _Stepper(models, request, on_stage), RecapAttention(video.grid.tokens)
    with ExitStack() as stack:
        stack.enter_context(models.helios.on(device, offload))
        if bank or strength != 1:
            stack.enter_context(attention.attached(models.helios.pipeline.transformer))
        rows = torch.empty(0, dtype=torch.long)  # the patch in each row of the attention's bank
        for index in range(video.blocks):
            first = index * backbone.block
            attention.strength = strength if index else 1  # the first block's anchor is a blank
            kept = request.known[index].read() if index in request.known else None
            frames, scores, turnover = stepper.next_frames(index, kept.latents if kept else None), None, None
            if bank and scorer:
                on_stage("novelty")
                scores = _score(scorer, frames, index, backbone.block)
                if kept and kept.scores is not None:
                    scores = kept.scores
                turnover = bank.offer(scores, index * scores.numel())[0]
            shown = frames[: video.frames - backbone.frames_before(index)]
            yield Block(index, first, stepper.latents[0].float().cpu(), shown.cpu(), scores, turnover, kept=kept)
            if turnover and len(turnover.admitted) and index + 1 < video.blocks:
                rows, staying, entering = _turn_over(rows, turnover, first * video.grid.tokens)
                on_stage("clean pass")
                with attention.storing(staying.to(device), entering.to(device)):
                    stepper.clean_pass()


def _score(scorer: Scorer, frames: Tensor, index: int, block: int) -> Tensor:
    """A block's first latent frame is never offered: it is the anchor, or one frame that the next one covers."""
    scores = scorer(frames[1:] if index else frames)[1 - block :]
    return torch.cat([torch.zeros_like(scores[:1]), scores])


def _turn_over(rows: Tensor, turnover: Turnover, first_patch: int) -> tuple[Tensor, Tensor, Tensor]:
    """The patch in each row afterwards, the rows that stay, and the block's tokens that enter."""
    staying, admitted = torch.isin(rows, turnover.evicted, invert=True).nonzero()[:, 0], turnover.admitted.sort().values
    return torch.cat([rows[staying], admitted]), staying, admitted - first_patch


class _Stepper:
    """Calls the pipeline for each next block, and can repeat that block's last pass without noise."""

    def __init__(self, models: HeliosModels, request: Request, on_stage: StageHook) -> None:
        assert isinstance(request.backbone, HeliosBackbone)
        self._pipeline, self._request, self._backbone = models.helios.pipeline, request, request.backbone
        self._on_stage, transformer = on_stage, self._pipeline.transformer
        self._prompt, self._negative = (
            None if rows is None else fit_embeds(rows, transformer.config.text_dim).to(models.device, transformer.dtype)
            for rows in (request.prompts[0].embeds, request.negative)
        )
        self._generator = torch.Generator()  # on the CPU, so that any device agrees
        self._seed: int | None = None
        self._last_pass: dict[str, Any] = {}
        self._anchor: Tensor | None = None
        self._history: Tensor | None = None
        self._known: Tensor | None = None
        self.latents = torch.empty(0)

    def next_frames(self, index: int, known: Tensor | None) -> Tensor:
        request, backbone = self._request, self._backbone
        if (seed := request.seed_at(index)) != self._seed:
            self._generator.manual_seed(seed)
            self._seed = seed
        self._known = None if known is None else known[None]
        schedule: dict[str, Any] = {"num_inference_steps": backbone.steps}
        if backbone.stages > 1:
            schedule = {
                "pyramid_num_inference_steps_list": [backbone.steps] * backbone.stages,
                "is_amplify_first_chunk": backbone.distilled and self._anchor is None,
            }
        with self._watched():
            (video,) = self._pipeline(
                prompt_embeds=self._prompt,
                negative_prompt_embeds=self._negative,
                guidance_scale=backbone.guidance,
                width=request.width,
                height=request.height,
                num_frames=backbone.frames_before(1),
                generator=self._generator,
                image_latents=self._anchor,
                video_latents=self._history,
                add_noise_to_image_latents=False,
                add_noise_to_video_latents=False,
                callback_on_step_end=self._note_step,
                output_type="pt",
                **schedule,
            ).frames
        if not video.isfinite().all():
            raise RecapError("Helios produced NaN or infinity. Check the model's files, and prefer bfloat16.")
        if self._history is None:
            self._anchor, self._history = self.latents[:, :, :1], self.latents[:, :, :0]
        self._history = torch.cat([self._history, self.latents], dim=2)[:, :, -HISTORY:]
        return (video.movedim(1, -1) * 255).round_().to(torch.uint8).contiguous()

    def clean_pass(self) -> None:
        last = self._last_pass
        clean = {
            "hidden_states": self.latents.to(last["hidden_states"]),
            "timestep": torch.zeros_like(last["timestep"]),
            "encoder_hidden_states": self._prompt,
        }
        self._pipeline.transformer(**last | clean)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Note each pass. For a block that is known, skip them all: the pipeline draws its noise just the same."""
        transformer = self._pipeline.transformer
        forward = transformer.forward

        def watched(**arguments: Any) -> Any:
            self._on_stage("denoise")
            self._last_pass = arguments
            return forward(**arguments) if self._known is None else (torch.zeros_like(arguments["hidden_states"]),)

        own = vars(transformer).get("forward")  # offloading puts one there
        transformer.forward = watched
        try:
            yield
        finally:
            del transformer.forward
            if own:
                transformer.forward = own

    def _note_step(self, _pipeline: Any, _step: int, _time: Tensor, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        self.latents = tensors["latents"]
        if self._known is not None and self._known.shape == self.latents.shape:
            self.latents = self._known.to(self.latents)
        return {"latents": self.latents}
