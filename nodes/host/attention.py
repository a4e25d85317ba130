"""Following the attention that ComfyUI was started with, or that a node chose for this model."""

import inspect
from typing import Any

import comfy.ldm.modules.attention

# ComfyUI's functions cannot be called as they are: Sage's drops the sink's bias. The last is that of KJNodes' patch.
LOSSY = {"attention_sage": "sage", "attention_comfy_kitchen_int8": "int8", "attention_override_sage": "sage"}
EXACT = {f"attention_{kind}" for kind in ("basic", "sub_quad", "split", "xformers", "pytorch", "flash")}


def attention_choice(model: Any) -> str:
    """One of the core's `CHOICES`."""
    return LOSSY.get(_function_name(model), "exact")


def unfollowed_attention(model: Any) -> str | None:
    """The name of a chosen attention function for which exact attention stands in."""
    name = _function_name(model)
    return None if name in LOSSY or name in EXACT else name


def _function_name(model: Any) -> str:
    chosen = model.model_options["transformer_options"].get("optimized_attention_override")
    if chosen is None:
        chosen = comfy.ldm.modules.attention.optimized_attention
    elif inspect.isfunction(chosen):  # the stock node leaves its choice inside a wrapper
        chosen = inspect.getclosurevars(chosen).nonlocals.get("optimized_attention", chosen)
    return getattr(chosen, "__name__", type(chosen).__name__)
