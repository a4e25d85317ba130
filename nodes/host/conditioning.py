"""The host's CONDITIONING as prompts, and back."""

from collections.abc import Iterable
from typing import Any

import torch

from ...recap_core.errors import RecapError
from ...recap_core.model.text import ENCODER_ADVICE
from ...recap_core.request import Prompt

STOCK_CONDITIONS = {
    "a picture or a video": (
        *("concat_latent_image", "clip_vision_output", "reference_latents", "time_dim_concat", "vace_frames"),
        *("control_video", "reference_motion", "pose_video_latent", "face_video_pixels"),
    ),
    "a control signal": ("control", "camera_conditions", "audio_embed"),
    "an area or a mask": ("area", "mask", "gligen"),
    "hooks": ("hooks",),
}


def host_prompts(conditioning: list[Any]) -> tuple[Prompt, ...]:
    """An entry may say where it starts (`recap_seconds`) and whether with a cut."""
    if any(extras.get("pooled_output") is not None for _, extras in conditioning):  # T5's rows are as wide as UMT5's
        raise RecapError(f"The conditioning is for another model, such as Flux or SD3. {ENCODER_ADVICE}")
    for _, extras in conditioning:
        _check_text_only(extras)
    prompts = tuple(
        Prompt(
            _packed(rows), extras.get("recap_seconds", 0), extras.get("recap_cut", False), extras.get("recap_label", "")
        )
        for rows, extras in conditioning
    )
    if len({prompt.seconds for prompt in prompts}) < len(prompts):
        raise RecapError("The conditioning combines several prompts for the same time. A video takes one at a time.")
    return prompts


def _check_text_only(extras: dict[str, Any]) -> None:
    kinds = [kind for kind, keys in STOCK_CONDITIONS.items() if any(extras.get(key) is not None for key in keys)]
    if extras.get("start_percent", 0) > 0 or extras.get("end_percent", 1) < 1:
        kinds.append("a timestep range")
    if kinds:
        raise RecapError(
            f"The conditioning carries {' and '.join(kinds)}, which would do nothing: only its text counts here. "
            "Bypass the node that adds that. For Autoregressive Sampler, Start From Picture gives a first picture "
            "and Prompt At Time places a prompt in time."
        )


def _packed(embeds: torch.Tensor) -> torch.Tensor:
    """With the padding last. Conditioning (Concat) puts a second prompt behind it, beyond the rows that count."""
    order = (~embeds.any(dim=-1, keepdim=True)).argsort(dim=-2, stable=True)
    return embeds.take_along_dim(order, dim=-2)


def host_conditioning(prompts: Iterable[Prompt]) -> list[Any]:
    return [[p.embeds, {"recap_seconds": p.seconds, "recap_cut": p.cut, "recap_label": p.label}] for p in prompts]
