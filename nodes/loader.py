"""Load Causal Backbone."""

from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy_api.latest import io

from ..recap_core.errors import RecapError
from ..recap_core.model.lora import is_own_lora
from ..recap_core.presets import BACKBONES, MINI, MINI_CHECKPOINT
from .host.backbone import open_backbone
from .host.settings import with_settings
from .sockets import CORE

BUILT_IN = f"built-in: {MINI.name}"
WEIGHT_OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "fp8_e4m3fn": {"dtype": torch.float8_e4m3fn},
    "fp8_e4m3fn_fast": {"dtype": torch.float8_e4m3fn, "fp8_optimizations": True},
    "fp8_e5m2": {"dtype": torch.float8_e5m2},
}
NO_LORA = "none"
MINIATURE = "This miniature test model knows only Demo Story's prompts and VAE. The loader's help links real models."


class LoadCausalBackbone(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapLoadCausalBackbone",
            display_name="Load Causal Backbone",
            category=CORE,
            description="Opens a causal Wan checkpoint as published, .pt or safetensors, as an ordinary MODEL.",
            search_aliases=["self forcing", "infinite forcing", "longlive", "causal forcing", "causal wan"],
            inputs=[
                io.Combo.Input(
                    "checkpoint",
                    options=[*folder_paths.get_filename_list("diffusion_models"), BUILT_IN],
                    tooltip="A file in models/diffusion_models, such as self_forcing_dmd.pt. "
                    "This node's help links them. 'built-in: mini' is only a test model, for Demo Story.",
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
                    tooltip="A LoRA that is part of the backbone, such as LongLive's, or one whose layout the "
                    "stock loaders cannot read. For other LoRAs, use those loaders after this node.",
                ),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, checkpoint: str, backbone: str, weight_dtype: str, backbone_lora: str = NO_LORA) -> io.NodeOutput:
        own = checkpoint == BUILT_IN
        preset = MINI if own else BACKBONES[backbone]
        path = MINI_CHECKPOINT if own else Path(folder_paths.get_full_path_or_raise("diffusion_models", checkpoint))
        lora = None if backbone_lora == NO_LORA else Path(folder_paths.get_full_path_or_raise("loras", backbone_lora))
        if preset.lora and not (lora and is_own_lora(lora, preset)):
            other = f", and {lora.name} is another, which belongs in a LoRA loader after this node" if lora else ""
            cure = f"Save {preset.lora.url} in models/loras and choose it."
            raise RecapError(f"{backbone} needs its LoRA{other}. {cure} {preset.terms}".strip())
        model = open_backbone(path, preset, WEIGHT_OPTIONS[weight_dtype], lora)
        return io.NodeOutput(with_settings(model, notes=(MINIATURE,)) if own else model)


NODES = [LoadCausalBackbone]
