"""What other nodes have put on a MODEL. Whatever our forward pass does not reach is named, known or not.

A patch that is known to be meant for the host's own sampling is refused. Any other gets a line in the notes.
"""

import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

from ...recap_core.errors import RecapError
from .attention import follows_attention

FOLLOWED_OPTIONS = {"transformer_options", "disable_cfg1_optimization", "ar_config"}
# The layers that our forward pass calls, and the tables that it reads. A patch on or within one of them acts.
FOLLOWED_OBJECTS = re.compile(
    r"manual_cast_dtype|diffusion_model\.((patch|text|time)_embedding|time_projection|head\.(head|modulation)"
    r"|blocks\.\d+\.(ffn|norm3|modulation|(self|cross)_attn\.(norm_)?[qkvo]))(\..*)?"
)
# By the place where a patch sits, the first match counting. One node often fills several places.
REFUSED = {
    "easycache": "EasyCache",
    "lazycache": "LazyCache",
    "context_?(handler|windows)": "Context Windows",
    "compile": "a Torch Compile node",
    "rope": "a change of positions (RoPE)",
    "cfg_function|calc_cond_batch_function": "a guidance (CFG) patch",
    "denoise_mask_function": "Differential Diffusion",
    "audio_embeds|infinite_?talk": "an audio-driven patch",
    "^(patches|wrappers)|model_function_wrapper|forward(_orig)?$": "a patch on the model's forward pass",
}
NOTED = {
    "^model_sampling": "the shift of a Model Sampling node (each backbone has its own noise levels)",
    "^optimized_attention_override": "another node's choice of attention",
    "multigpu": "the split over several GPUs",
    "^hook_patches": "a hook LoRA",
    "^callbacks": "a patch that waits for ComfyUI's own sampler",
}


def check_patches(model: Any) -> list[str]:
    """Refuse the patches that would do nothing here, or return the note that names them."""
    refused: dict[str, None] = {}
    noted: dict[str, None] = {}
    for place, patch in _idle(model):
        if words := _lookup(REFUSED, place):
            refused[words if words[0].isupper() else _maker(patch) or words] = None
        else:
            noted[_lookup(NOTED, place) or _maker(patch) or f"the patch '{_short(place)}'"] = None
    if refused:
        raise RecapError(
            f"The model carries patches that act on ComfyUI's own forward pass ({', '.join(refused)}). "
            "This sampler has its own, where they would do nothing. Bypass the nodes that add them."
        )
    return [f"This sampler does not use {', nor '.join(noted)}."] if noted else []


def _idle(model: Any) -> Iterator[tuple[str, Any]]:
    for place, value in (*model.model_options.items(), *model.model_options["transformer_options"].items()):
        followed = place in FOLLOWED_OPTIONS or (place == "optimized_attention_override" and follows_attention(value))
        if not followed:
            yield from ((place, patch) for patch in _leaves(value))
    yield from (
        (place, patch) for place, patch in model.object_patches.items() if not FOLLOWED_OBJECTS.fullmatch(place)
    )
    for wrappers in model.wrappers.values():
        yield from ((f"wrappers.{key}", patch) for key, each in wrappers.items() for patch in each)
    for event in ("on_pre_run", "on_prepare_state"):
        yield from (("callbacks", patch) for patch in model.get_all_callbacks(event))
    if model.get_additional_models_with_key("multigpu"):
        yield "multigpu", None
    if any(model.hook_patches.values()) and model.forced_hooks is None:
        yield "hook_patches", None


def _leaves(value: Any) -> Iterable[Any]:
    if isinstance(value, dict | list):
        return [leaf for inner in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(inner)]
    return [] if value is None else [value]


def _lookup(table: dict[str, str], place: str) -> str | None:
    return next((words for mark, words in table.items() if re.search(mark, str(place), re.IGNORECASE)), None)


def _maker(patch: Any) -> str | None:
    """The title of the node in whose code a function was written."""
    host_nodes = import_module("nodes")  # the host's module, which this pack's package of that name hides from tools
    owner = getattr(patch, "__qualname__", "").partition(".")[0]
    made = (key for key, node in host_nodes.NODE_CLASS_MAPPINGS.items() if node.__name__ == owner)
    return next((host_nodes.NODE_DISPLAY_NAME_MAPPINGS.get(key) or key for key in made), None)


def _short(place: str) -> str:
    """One name for the same patch on every block."""
    return re.sub(r"\.\d+", "", str(place).removeprefix("diffusion_model."))
