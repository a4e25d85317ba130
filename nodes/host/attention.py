"""Following the attention that ComfyUI was started with, or that a node chose for this model."""

import inspect
from typing import Any

import comfy.ldm.modules.attention

# ComfyUI's functions cannot be called as they are: Sage's drops the sink's bias. The last is that of KJNodes' patch.
LOSSY = {"attention_sage": "sage", "attention_comfy_kitchen_int8": "int8", "attention_override_sage": "sage"}
EXACT = {f"attention_{kind}" for kind in ("basic", "sub_quad", "split", "xformers", "pytorch", "flash")}


def attention_choice(model: Any) -> str:
    """One of the core's `CHOICES`."""
    override = model.model_options["transformer_options"].get("optimized_attention_override")
    return LOSSY.get(_name(override or comfy.ldm.modules.attention.optimized_attention), "exact")


def follows_attention(override: Any) -> bool:
    """Whether the core has the back end that an `optimized_attention_override` stands for."""
    return _name(override) in {*LOSSY, *EXACT}


def _name(function: Any) -> str:
    if inspect.isfunction(function):  # the stock node leaves its choice inside a wrapper
        function = inspect.getclosurevars(function).nonlocals.get("optimized_attention", function)
    return getattr(function, "__name__", "")
