"""A checkpoint and its LoRA as one of the host's own models."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import comfy.model_management
import comfy.sd
import comfy.utils
import torch
from torch import Tensor

from ...recap_core.model.checkpoint import open_checkpoint
from ...recap_core.model.lora import Delta, merge, read_lora
from ...recap_core.model.scales import SCALE, widened
from ...recap_core.presets import Backbone
from ...recap_core.spec.models import ModelSpec
from .settings import with_settings


def open_backbone(path: Path, backbone: Backbone, options: dict[str, Any], lora: Path | None, **how: bool) -> Any:
    """Newer hosts call this again for a copy on another device, or with `disable_dynamic` for one that stays put."""
    weights, notes = open_checkpoint(path, backbone)
    patches = _host_lora(weights, read_lora(lora, weights)) if lora else {}
    # These backbones were distilled in bfloat16; left alone, the host would choose float16.
    device = comfy.model_management.get_torch_device()
    native_bf16 = comfy.model_management.should_use_bf16(device)
    chosen = ({"dtype": _storage(weights, device)} if native_bf16 else {}) | options
    header = _scaled_layers(weights, fast="fp8_optimizations" in options)
    model = comfy.sd.load_diffusion_model_state_dict(weights, chosen, header, **how)
    if native_bf16:
        widen_to_bfloat16(model)
    if hasattr(model, "cached_patcher_init"):
        model.cached_patcher_init = (open_backbone, (path, backbone, options, lora))
    if patches:
        model, _ = comfy.sd.load_lora_for_models(model, None, patches, 1.0, 0.0)
    files = ModelSpec(backbone, path, (lora,) if lora else ())
    return with_settings(model, backbone=backbone.name, files=files, notes=tuple(notes))


def widen_to_bfloat16(model: Any) -> None:
    """Have 8-bit weights computed in bfloat16. It is set on the model itself, so that it holds for every clone."""
    if model.model.manual_cast_dtype == torch.float16:
        model.model.manual_cast_dtype, model.force_cast_weights = torch.bfloat16, True


def _storage(weights: Mapping[str, Tensor], device: torch.device) -> torch.dtype:
    """The host's own choice, with its flags and its rule for plain fp8 files, but bfloat16 for any 16 bits."""
    scaled = any(key.endswith(SCALE) for key in weights)  # those layers stay in 8 bits whatever the others are in
    stored = None if scaled else weights["blocks.0.ffn.0.weight"].dtype
    return comfy.model_management.unet_dtype(
        device, comfy.utils.calculate_parameters(weights), [torch.bfloat16], stored
    )


def _scaled_layers(weights: Mapping[str, Tensor], fast: bool) -> dict[str, str]:
    """A file header that lists them. The host drops the scale of any layer that it is not told of."""
    names = (key.removesuffix(SCALE) for key in weights if key.endswith(SCALE))
    types = {name: str(weights[f"{name}.weight"].dtype).removeprefix("torch.") for name in names}
    layers = {name: {"format": kind, "full_precision_matrix_mult": not fast} for name, kind in types.items()}
    return {"_quantization_metadata": json.dumps({"layers": layers})} if layers else {}


def _host_lora(weights: dict[str, Tensor], deltas: Mapping[str, Sequence[Delta]]) -> dict[str, Tensor]:
    """The LoRA in the host's layout. What the host would apply wrongly is merged into `weights` instead.

    It never patches a modulation table, and it divides a DoRA's rows by their lengths before the change, not after.
    """
    tensors = {}
    for key, (delta, *more) in deltas.items():
        layer, _, leaf = f"diffusion_model.{key}".rpartition(".")
        if more or leaf == "modulation" or delta.magnitude is not None:
            dtype = weights[key].dtype if weights[key].element_size() > 1 else torch.bfloat16
            weights[key] = merge(widened(weights, key), deltas[key]).to(dtype)
            weights.pop(key.removesuffix(".weight") + SCALE, None)
        elif delta.down is None:
            change = delta.scale * delta.up.float().reshape(weights[key].shape)
            tensors[f"{layer}.diff_b" if leaf == "bias" else f"{layer}.diff"] = change
        else:
            tensors[f"{layer}.lora_up.weight"], tensors[f"{layer}.lora_down.weight"] = delta.up, delta.down
            tensors[f"{layer}.alpha"] = torch.tensor(delta.scale * len(delta.down))
    return tensors
