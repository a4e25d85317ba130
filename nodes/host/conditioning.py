"""The host's CONDITIONING as prompts, and back."""

import re
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

import torch

from ...recap_core.errors import RecapError
from ...recap_core.model.text import ENCODER_ADVICE
from ...recap_core.request import Prompt

MARKS = [field.name for field in fields(Prompt) if field.name != "embeds"]
# Entries that say nothing which the text's rows do not, at any value or at this one.
HARMLESS = re.compile("recap_.*|attention_mask")
NEUTRAL = {"strength": 1, "start_percent": 0, "end_percent": 1, "clip_start_percent": 0, "clip_end_percent": 1}
KINDS = {
    "a control signal": "^control$|camera|audio",
    "an image or a video": "concat|clip_vision|unclip|^ref|vace|_video|context_latents|keyframe|time_dim",
    "an area or a mask": "area|^mask|gligen|^default$",
    "a hook, such as a hook LoRA": "hooks",
    "a timestep range": "_percent$",
    "a strength": "^strength$",
    "a guidance value": "guidance",
}


def host_prompts(conditioning: list[Any], text: str = "") -> tuple[Prompt, ...]:
    """An entry may hold a prompt's other fields, such as `recap_seconds`. `text` is that of a lone prompt."""
    if any(extras.get("pooled_output") is not None for _, extras in conditioning):  # T5's rows are as wide as UMT5's
        raise RecapError(f"The conditioning is for another model, such as Flux or SD3. {ENCODER_ADVICE}")
    for _, extras in conditioning:
        _check_text_only(extras)
    prompts = tuple(
        Prompt(_packed(rows), **{name: extras[f"recap_{name}"] for name in MARKS if f"recap_{name}" in extras})
        for rows, extras in conditioning
    )
    if len(prompts) == 1 and text:
        prompts = (replace(prompts[0], text=prompts[0].text or text),)
    if len({prompt.seconds for prompt in prompts}) < len(prompts):
        raise RecapError("The conditioning combines several prompts for the same time. A video takes one at a time.")
    return prompts


def _check_text_only(extras: dict[str, Any]) -> None:
    """Any entry but a label is refused, so that those of nodes yet to be written are caught too."""
    keys = [
        key
        for key, value in extras.items()
        if not (value is None or isinstance(value, str) or HARMLESS.fullmatch(key))
        and not (key in NEUTRAL and value == NEUTRAL[key])
    ]
    kinds = [kind for kind, marks in KINDS.items() if any(re.search(marks, key) for key in keys)]
    if keys:
        raise RecapError(
            f"The conditioning carries {' and '.join(kinds or map(repr, keys))}, which would do nothing: only its "
            "text counts here. Bypass the node that adds that. For Autoregressive Sampler, Start From Picture gives "
            "a first frame and Prompt At Time places a prompt in time."
        )


def _packed(embeds: torch.Tensor) -> torch.Tensor:
    """With the padding last. Conditioning (Concat) puts a second prompt behind it, beyond the rows that count."""
    order = (~embeds.any(dim=-1, keepdim=True)).argsort(dim=-2, stable=True)
    return embeds.take_along_dim(order, dim=-2)


def host_conditioning(prompts: Iterable[Prompt]) -> list[Any]:
    return [[prompt.embeds, {f"recap_{name}": getattr(prompt, name) for name in MARKS}] for prompt in prompts]


def typed_text(hidden: Any, socket: str) -> str:
    """The words behind one of a node's CONDITIONING inputs, as far as the workflow shows them."""
    value = hidden.prompt.get(hidden.unique_id, {}).get("inputs", {}).get(socket)
    while isinstance(value, list):
        inputs = hidden.prompt.get(value[0], {}).get("inputs", {})
        value = next((inputs[name] for name in ("text", "value", "conditioning") if name in inputs), None)
    return value if isinstance(value, str) else ""
