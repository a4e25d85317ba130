"""Opening a backbone checkpoint in any of the layouts in which they are published."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import torch
from torch import Tensor

from ..errors import RecapError
from ..files import check_weights
from ..presets import BACKBONES, SELF_FORCING, Backbone
from .layouts import choose_copy, label, read_flat, wan_name, words
from .published import check_not_nvfp4, check_published, is_copy, named_backbones
from .scales import SCALE, settle_scales
from .skeleton import HEAD_DIM, WanShape, WanSkeleton

ANCHOR = "head.modulation"
ANCHORS = (ANCHOR, "condition_embedder.time_proj.weight")  # a copy has one, in Wan's names or diffusers'
OTHER_MODELS = {
    "vace_": "a VACE model",
    "img_emb.": "an image-to-video model",
    "control_adapter.": "a camera-control model",
    "ref_conv.": "a control model",
    "audio_proj.": "an audio-driven model",
    "casual_audio_encoder.": "an audio-driven model",
    "face_adapter.": "an Animate model",
}
ADVICE = "Use a causal Wan text-to-video checkpoint, such as self_forcing_dmd.pt."


def read_checkpoint(path: Path, backbone: Backbone | None = None) -> dict[str, Tensor]:
    """The generator's tensors under plain Wan names, checked to be complete and not to be another backbone's."""
    return open_checkpoint(path, backbone)[0]


def open_checkpoint(path: Path, backbone: Backbone | None = None) -> tuple[dict[str, Tensor], list[str]]:
    """The same, and what a user should be told about which of the file's tensors those are."""
    check_not_nvfp4(path)  # first by its name, as such a file may hold objects that are not safe to read
    check_not_nvfp4(path, flat := read_flat(path))
    contents = {key: value for key, value in flat.items() if isinstance(value, Tensor)}
    copies = {key.removesuffix(end): end for key in contents for end in ANCHORS if key.endswith(end)}
    if not copies:
        raise RecapError(f"{path.name} is {_guess_kind(contents)}, not a backbone. {ADVICE}")
    if backbone:
        check_published(path, backbone, copies)
    chosen, backbone = backbone, backbone or next(iter(named_backbones(path, copies)), SELF_FORCING)
    prefix = choose_copy(copies, backbone.weights_key, path.name)
    inner = tuple(other for other in copies if other != prefix and other.startswith(prefix))
    weights = {
        k.removeprefix(prefix): v for k, v in contents.items() if k.startswith(prefix) and not k.startswith(inner)
    }
    if copies[prefix] != ANCHOR:
        weights = {wan_name(key): value for key, value in weights.items()}
    check_text_to_video(weights, path.name)
    weights = settle_scales(weights, path.name)
    shape = measure(weights, path.name)
    if chosen:
        check_channels(shape.channels, chosen, path.name)
    with torch.device("meta"):
        wanted = WanSkeleton(shape).state_dict()
    check_weights(weights, wanted, path.name, "Wan model")

    notes = []
    if {"generator", "ema"} & {*words(prefix)} and not is_copy(prefix, backbone.weights_key):
        notes.append(
            f"Took {label(prefix)} from {path.name}, which has no '{backbone.weights_key}' as {backbone.name}'s "
            "published file does. Check that it is a file of that backbone."
        )
    elif len(copies) > 1:
        notes.append(f"Took {label(prefix)} from {path.name}, which holds {', '.join(map(label, copies))}.")
    if any("lora" in key for key in contents):
        notes.append(f"{path.name} also holds a LoRA, which acts only if the file is chosen as a LoRA too.")
    return {key: value for key, value in weights.items() if key in wanted or key.endswith(SCALE)}, notes


def check_text_to_video(weights: Mapping[str, Any], name: str) -> None:
    """Refuse the Wan variants that need inputs which a causal rollout does not have."""
    kind = next((kind for part, kind in OTHER_MODELS.items() if any(k.startswith(part) for k in weights)), "")
    patches = weights.get("patch_embedding.weight")
    if not kind and isinstance(patches, Tensor) and patches.ndim == 5 and not _backbones_with(patches.shape[1]):
        kind = f"an image-to-video or control model (it takes {patches.shape[1]} channels)"
    if kind:
        raise RecapError(f"{name} is {kind}. {ADVICE}")


def check_channels(channels: int, backbone: Backbone, name: str) -> None:
    """Refuse a model of one Wan version for a backbone of the other."""
    if channels != backbone.channels:
        other = "".join(f", or choose its own backbone, such as {one}" for one in _backbones_with(channels)[:1])
        raise RecapError(
            f"{name} has {channels} latent channels, and {backbone.name} has {backbone.channels}. Use "
            f"{PurePath(backbone.checkpoint.name).name}{other}."
        )


def _backbones_with(channels: int) -> list[str]:
    return [name for name, backbone in BACKBONES.items() if backbone.channels == channels]


def measure(weights: Mapping[str, Tensor], name: str = "The checkpoint") -> WanShape:
    """The model's sizes, as its tensors give them."""

    def matrix(key: str) -> torch.Size:
        if not isinstance(weights.get(key), Tensor) or weights[key].ndim != 2:
            raise RecapError(f"{name} is not a complete Wan model: it lacks {key}.")
        return weights[key].shape

    ffn_dim, dim = matrix("blocks.0.ffn.0.weight")
    if dim % HEAD_DIM:
        raise RecapError(f"{name} has width {dim}, which is not a whole number of {HEAD_DIM}-wide heads.")
    layers = len({match[1] for key in weights if (match := re.match(r"blocks\.(\d+)\.", key))})
    text_dim, freq_dim = (matrix(f"{part}_embedding.0.weight")[1] for part in ("text", "time"))
    return WanShape(dim, ffn_dim, layers, text_dim, freq_dim, channels=matrix("head.head.weight")[0] // 4)


def _guess_kind(contents: Mapping[str, Any]) -> str:
    marks = {
        "lora": "a LoRA",
        "encoder.block.": "a text encoder",
        "decoder.": "a VAE",
        "self_attn.norm_q": f"part of a Wan model that lacks {ANCHOR}",
    }
    found = (kind for mark, kind in marks.items() if any(mark in key for key in contents))
    return next(found, "some other model")
