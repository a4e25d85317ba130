"""Opening a backbone checkpoint in any of the layouts in which they are published."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import RecapError
from ..files import check_weights, read_tensors
from ..geometry import LATENT_CHANNELS
from ..presets import Backbone
from .scales import settle_scales
from .skeleton import HEAD_DIM, WanShape, WanSkeleton

WRAPPERS = re.compile(r"(_fsdp_wrapped_module|_checkpoint_wrapped_module|_orig_mod)\.")
ANCHOR = "head.modulation"  # every Wan model has exactly one, so what precedes it is the prefix
OTHER_MODELS = {
    "vace_": "a VACE model",
    "img_emb.": "an image-to-video model",
    "control_adapter.": "a camera-control model",
    "ref_conv.": "a control model",
    "audio_proj.": "an audio-driven model",
    "casual_audio_encoder.": "an audio-driven model",
    "face_adapter.": "an Animate model",
}
ADVICE = "Use a causal Wan 2.1 text-to-video checkpoint, such as self_forcing_dmd.pt."


def read_checkpoint(path: Path, backbone: Backbone | None = None) -> dict[str, Tensor]:
    """The generator's tensors under plain Wan names, checked to be complete."""
    wanted_copy = backbone.weights_key if backbone else "generator_ema"
    contents = unwrap(read_tensors(path), wanted_copy, "generator_ema", "generator", "model", "state_dict")
    anchor = next((key for key in contents if key.endswith(ANCHOR)), None)
    if anchor is None:
        raise RecapError(f"{path.name} is {_guess_kind(contents)}, not a backbone. {ADVICE}")
    prefix = anchor.removesuffix(ANCHOR)
    weights = {k.removeprefix(prefix): v for k, v in contents.items() if k.startswith(prefix) and isinstance(v, Tensor)}
    check_text_to_video(weights, path.name)
    weights = settle_scales(weights, path.name)
    with torch.device("meta"):
        wanted = WanSkeleton(measure(weights, path.name)).state_dict()
    check_weights(weights, wanted, path.name, "Wan 2.1 model")
    return weights


def unwrap(contents: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The first of the named inner dictionaries, or else the outer one, less training wrappers."""
    inner = next((contents[key] for key in keys if isinstance(contents.get(key), dict)), contents)
    return {WRAPPERS.sub("", str(key)): value for key, value in inner.items()}


def check_text_to_video(weights: Mapping[str, Any], name: str) -> None:
    """Refuse the Wan variants that need inputs which a causal rollout does not have."""
    kind = next((kind for part, kind in OTHER_MODELS.items() if any(k.startswith(part) for k in weights)), "")
    patches = weights.get("patch_embedding.weight")
    if not kind and isinstance(patches, Tensor) and patches.ndim == 5 and patches.shape[1] != LATENT_CHANNELS:
        kind = f"a Wan 2.2 or image-to-video model (it takes {patches.shape[1]} channels)"
    if kind:
        raise RecapError(f"{name} is {kind}. {ADVICE}")


def measure(weights: Mapping[str, Tensor], name: str = "The checkpoint") -> WanShape:
    """The model's sizes, as its tensors give them."""

    def matrix(key: str) -> torch.Size:
        if not isinstance(weights.get(key), Tensor) or weights[key].ndim != 2:
            raise RecapError(f"{name} is not a complete Wan 2.1 model: it lacks {key}.")
        return weights[key].shape

    ffn_dim, dim = matrix("blocks.0.ffn.0.weight")
    if dim % HEAD_DIM:
        raise RecapError(f"{name} has width {dim}, which is not a whole number of {HEAD_DIM}-wide heads.")
    layers = len({match[1] for key in weights if (match := re.match(r"blocks\.(\d+)\.", key))})
    return WanShape(dim, ffn_dim, layers, matrix("text_embedding.0.weight")[1], matrix("time_embedding.0.weight")[1])


def _guess_kind(contents: Mapping[str, Any]) -> str:
    marks = {
        "lora": "a LoRA",
        "encoder.block.": "a text encoder",
        "decoder.": "a VAE",
        "scale_shift_table": "in the diffusers layout",
        "self_attn.norm_q": f"part of a Wan model that lacks {ANCHOR}",
    }
    found = (kind for mark, kind in marks.items() if any(mark in key for key in contents))
    return next(found, "some other model")
