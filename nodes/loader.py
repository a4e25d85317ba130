"""Load Causal Backbone."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import comfy.model_management
import comfy.sd
import comfy.utils
import folder_paths
import torch
from comfy_api.latest import io

from ..recap_core.errors import RecapError
from ..recap_core.model.checkpoint import read_checkpoint
from ..recap_core.model.lora import Delta, read_lora
from ..recap_core.model.scales import SCALE
from ..recap_core.presets import BACKBONES
from .host.settings import with_settings
from .sockets import CATEGORY

BUILT_IN = {f"built-in: {b.name}": b.checkpoint for b in BACKBONES.values() if isinstance(b.checkpoint, Path)}
WEIGHT_OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "fp8_e4m3fn": {"dtype": torch.float8_e4m3fn},
    "fp8_e4m3fn_fast": {"dtype": torch.float8_e4m3fn, "fp8_optimizations": True},
    "fp8_e5m2": {"dtype": torch.float8_e5m2},
}
NO_LORA = "none"


class LoadCausalBackbone(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapLoadCausalBackbone",
            display_name="Load Causal Backbone",
            category=CATEGORY,
            description="Opens a causal Wan checkpoint as published, .pt or safetensors, as an ordinary MODEL.",
            search_aliases=["self forcing", "infinite forcing", "longlive", "causal forcing", "causal wan"],
            inputs=[
                io.Combo.Input(
                    "checkpoint",
                    options=[*folder_paths.get_filename_list("diffusion_models"), *BUILT_IN],
                    tooltip="A file in models/diffusion_models.",
                ),
                io.Combo.Input(
                    "backbone",
                    options=list(BACKBONES),
                    tooltip="Which model the file is. Its weights do not say, and each is sampled its own way. "
                    + " ".join(f"{b.name}: {b.terms}" for b in BACKBONES.values() if b.terms),
                ),
                io.Combo.Input(
                    "weight_dtype",
                    options=list(WEIGHT_OPTIONS),
                    tooltip="The fp8 choices are lossy and halve the weights' memory.",
                ),
                io.Combo.Input(
                    "backbone_lora",
                    options=[NO_LORA, *folder_paths.get_filename_list("loras")],
                    optional=True,
                    tooltip="A LoRA that is part of the backbone, such as LongLive's. "
                    "For style LoRAs, use the stock loaders after this node.",
                ),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, checkpoint: str, backbone: str, weight_dtype: str, backbone_lora: str = NO_LORA) -> io.NodeOutput:
        preset = BACKBONES[backbone]
        if preset.lora and backbone_lora == NO_LORA:
            cure = f"Save {preset.lora.url} in models/loras and choose it."
            raise RecapError(f"{backbone} needs its LoRA. {cure} {preset.terms}".strip())
        path = BUILT_IN.get(checkpoint) or Path(folder_paths.get_full_path_or_raise("diffusion_models", checkpoint))
        weights = read_checkpoint(path, preset)
        deltas = {}
        if backbone_lora != NO_LORA:
            deltas = read_lora(Path(folder_paths.get_full_path_or_raise("loras", backbone_lora)), weights)

        # These backbones were distilled in bfloat16; left alone, the host would choose float16.
        device = comfy.model_management.get_torch_device()
        native_bf16 = comfy.model_management.should_use_bf16(device)
        options = ({"dtype": _storage(weights, device)} if native_bf16 else {}) | WEIGHT_OPTIONS[weight_dtype]
        header = _scaled_layers(weights, fast="fp8_optimizations" in options)
        model = comfy.sd.load_diffusion_model_state_dict(weights, options, header)
        if native_bf16 and model.model.manual_cast_dtype == torch.float16:
            # Not by an object patch: after one, a Model Compute Dtype node can look like a LoRA that matched nothing.
            model.model.manual_cast_dtype, model.force_cast_weights = torch.bfloat16, True
        if deltas:
            model, _ = comfy.sd.load_lora_for_models(model, None, _as_host_lora(deltas), 1.0, 0.0)
        return io.NodeOutput(with_settings(model, backbone=backbone))


def _storage(weights: Mapping[str, torch.Tensor], device: torch.device) -> torch.dtype:
    """The host's own choice, with its flags and its rule for plain fp8 files, but bfloat16 for any 16 bits."""
    scaled = any(key.endswith(SCALE) for key in weights)  # those layers stay in 8 bits whatever the others are in
    stored = None if scaled else weights["blocks.0.ffn.0.weight"].dtype
    return comfy.model_management.unet_dtype(
        device, comfy.utils.calculate_parameters(weights), [torch.bfloat16], stored
    )


def _scaled_layers(weights: Mapping[str, torch.Tensor], fast: bool) -> dict[str, str]:
    """A file header that lists them. The host drops the scale of any layer that it is not told of."""
    names = (key.removesuffix(SCALE) for key in weights if key.endswith(SCALE))
    types = {name: str(weights[f"{name}.weight"].dtype).removeprefix("torch.") for name in names}
    layers = {name: {"format": kind, "full_precision_matrix_mult": not fast} for name, kind in types.items()}
    return {"_quantization_metadata": json.dumps({"layers": layers})} if layers else {}


def _as_host_lora(deltas: Mapping[str, Delta]) -> dict[str, torch.Tensor]:
    tensors = {}
    for key, delta in deltas.items():
        layer, _, leaf = f"diffusion_model.{key}".rpartition(".")
        if delta.down is None:
            tensors[f"{layer}.diff_b" if leaf == "bias" else f"{layer}.diff"] = delta.up
        else:
            tensors[f"{layer}.lora_up.weight"], tensors[f"{layer}.lora_down.weight"] = delta.up, delta.down
            tensors[f"{layer}.alpha"] = torch.tensor(delta.scale * len(delta.down))
    return tensors


NODES = [LoadCausalBackbone]
