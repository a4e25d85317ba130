"""Helios chunk by chunk.

The stock pipeline keeps a whole video on the device. So it is called for one chunk at a time, and given the
first and the latest latents as the start of a video to go on from, which yields the same chunks.
"""

from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..errors import RecapError
from ..memory.bank import Bank
from ..model.text import fit_embeds
from ..novelty.scorer import Scorer
from .attention import RecapAttention
from .model import Helios
from .request import CHUNK_FRAMES, CHUNK_PICTURES, HeliosRequest

HISTORY_FRAMES = 19


@dataclass(frozen=True)
class Chunk:
    index: int
    latents: Tensor  # [16, 9, height / 8, width / 8], in the transformer's scale
    frames: Tensor  # [n, height, width, 3] bytes: 33, or fewer at the end
    scores: Tensor | None = None  # [9, rows, cols]
    admitted: Tensor | None = None  # the same shape: whether the bank took the patch


class _Stepper:
    """Calls the pipeline for each next chunk, and can repeat that chunk's last pass without noise."""

    def __init__(
        self, helios: Helios, request: HeliosRequest, device: torch.device, on_step: Callable[[], None] | None
    ) -> None:
        self._pipeline, self._variant, self._on_step = helios.pipeline, request.variant, on_step
        transformer = helios.pipeline.transformer
        prompt, negative = (
            None if embeds is None else fit_embeds(embeds, transformer.config.text_dim).to(device, transformer.dtype)
            for embeds in (request.prompt, request.negative)
        )
        self._settings: dict[str, Any] = {
            "prompt_embeds": prompt,
            "negative_prompt_embeds": negative,
            "guidance_scale": request.variant.guidance,
            "width": request.width,
            "height": request.height,
            "num_frames": CHUNK_PICTURES,
            "generator": torch.Generator().manual_seed(request.seed),  # on the CPU, so that any device agrees
            "add_noise_to_image_latents": False,
            "add_noise_to_video_latents": False,
            "output_type": "pt",
        }
        self._last_pass: dict[str, Any] = {}
        self._anchor: Tensor | None = None
        self._history: Tensor | None = None
        self.latents = torch.empty(0)

    def next_pictures(self) -> Tensor:
        variant = self._variant
        schedule: dict[str, Any] = {"num_inference_steps": variant.steps}
        if variant.stages > 1:
            schedule = {
                "pyramid_num_inference_steps_list": [variant.steps] * variant.stages,
                "is_amplify_first_chunk": variant.distilled and self._anchor is None,
            }
        with self._pipeline.transformer.register_forward_pre_hook(self._note_pass, with_kwargs=True):
            (video,) = self._pipeline(
                image_latents=self._anchor,
                video_latents=self._history,
                callback_on_step_end=self._note_step,
                **schedule,
                **self._settings,
            ).frames
        if not video.isfinite().all():
            raise RecapError("Helios produced NaN or infinity. Check the model's files, and prefer bfloat16.")
        if self._history is None:
            self._anchor, self._history = self.latents[:, :, :1], self.latents[:, :, :0]
        self._history = torch.cat([self._history, self.latents], dim=2)[:, :, -HISTORY_FRAMES:]
        return (video.movedim(1, -1) * 255).round_().to(torch.uint8).contiguous()

    def clean_pass(self) -> None:
        last = self._last_pass
        clean = {
            "hidden_states": self.latents.to(last["hidden_states"]),
            "timestep": torch.zeros_like(last["timestep"]),
            "encoder_hidden_states": self._settings["prompt_embeds"],
        }
        self._pipeline.transformer(**last | clean)

    def _note_pass(self, _module: Any, _args: Any, arguments: dict[str, Any]) -> None:
        self._last_pass = dict(arguments)

    def _note_step(self, _pipeline: Any, _step: int, _time: Tensor, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        self.latents = tensors["latents"]
        if self._on_step:
            self._on_step()
        return {}


@torch.inference_mode()
def rollout(
    helios: Helios,
    request: HeliosRequest,
    device: torch.device,
    scorer: Scorer | None = None,
    on_step: Callable[[], None] | None = None,
) -> Generator[Chunk, None, None]:
    """Finished chunks, on the CPU. Call it within `helios.on`, and close it. `on_step` may raise to cancel."""
    bank, strength = request.start_bank(), request.memory.sink_strength
    if bank is not None and scorer is None:
        raise RecapError("The bank needs a novelty scorer.")
    stepper, attention = _Stepper(helios, request, device, on_step), RecapAttention(request.grid.tokens)
    with ExitStack() as stack:
        if bank is not None or strength is not None:
            stack.enter_context(attention.attached(helios.pipeline.transformer))
        rows = torch.empty(0, dtype=torch.long)  # the patch in each row of the attention's bank
        for index in range(request.chunks):
            attention.strength = strength if strength and index else 1  # the first chunk's anchor is a blank
            pictures, scores, admitted = stepper.next_pictures(), None, None
            if bank is not None and scorer is not None:
                scores = _score(scorer, pictures, index)
                admitted, staying = _offer(bank, scores, index, rows)
                entering = admitted.flatten().nonzero()[:, 0]
                rows = torch.cat([rows[staying], index * scores.numel() + entering])
            kept = pictures[: request.pictures - index * CHUNK_PICTURES]
            yield Chunk(index, stepper.latents[0].cpu(), kept.cpu(), scores, admitted)
            if admitted is not None and len(entering) and index + 1 < request.chunks:
                with attention.storing(staying.to(device), entering.to(device)):
                    stepper.clean_pass()


def _score(scorer: Scorer, pictures: Tensor, index: int) -> Tensor:
    """A chunk's first frame is never offered: it is the anchor, or one picture that the next frame covers."""
    scores = scorer(pictures[1:] if index else pictures)[1 - CHUNK_FRAMES :]
    return torch.cat([torch.zeros_like(scores[:1]), scores])


def _offer(bank: Bank, scores: Tensor, index: int, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Which of the chunk's patches the bank takes, and the numbers of the `rows` that it keeps."""
    first = index * scores.numel()
    turnover, _ = bank.offer(scores, first)
    admitted = torch.zeros(scores.numel(), dtype=torch.bool).index_fill_(0, turnover.admitted - first, True)
    return admitted.view_as(scores), torch.isin(rows, turnover.evicted, invert=True).nonzero()[:, 0]
