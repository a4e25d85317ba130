"""What a published file's name and keys say about the backbone that it belongs to."""

import re
from collections.abc import Collection, Mapping
from pathlib import PurePath
from typing import Any

from ..errors import RecapError
from ..presets import BACKBONES, LONGLIVE_2, Backbone
from .layouts import words

# Searched in order, in the name's letters and digits. Repackagings keep these words.
NAMES = {
    "(causalforcing|framewise).*2step": ("causal-forcing-2step",),
    "(causalforcing|framewise).*1step": ("causal-forcing-1step",),
    "causalforcing.*framewise|framewise.*causalforcing": ("causal-forcing-framewise",),
    "causalforcing.*chunkwise|chunkwise.*causalforcing": ("causal-forcing",),
    "causalforcing": ("causal-forcing", "causal-forcing-framewise"),
    "longlive(?!2)": ("longlive",),
    r"infiniteforcing|^emamodel\d?$": ("infinite-forcing",),
    "selfforcing": ("self-forcing",),
}
FOLDERS = ("chunkwise", "framewise")  # these tell apart two files of one name


def letters(path: PurePath) -> str:
    return re.sub("[^a-z0-9]", "", path.stem.lower())


def named_backbones(path: PurePath, copies: Collection[str] = ()) -> list[Backbone]:
    """The backbones that a file may be, or none if its name says nothing. `copies` are the prefixes that it holds."""
    name = letters(path)
    if "causalforcing" in name and path.parent.name in FOLDERS:
        name += path.parent.name
    named = [BACKBONES[one] for one in next((found for mark, found in NAMES.items() if re.search(mark, name)), ())]
    return [one for one in named if any(is_copy(copy, one.weights_key) for copy in copies)] or named


def is_copy(prefix: str, key: str) -> bool:
    """Whether the weights under `prefix` are what a trainer saves as `key`."""
    return {"generator", "ema"} & {*words(prefix)} == {"generator", "ema"} & {*words(key)}


def check_published(path: PurePath, backbone: Backbone, copies: Collection[str] = ()) -> None:
    """Refuse a published file that belongs to another backbone. Each is sampled its own way."""
    if letters(path) == "longvideo":
        raise RecapError(f"{path.name} is Causal Forcing's long-video model, which needs another sampling algorithm.")
    named = [one.name for one in named_backbones(path, copies)]
    if named and backbone.name in BACKBONES and backbone.name not in named:
        signs = "name" if len(named) == len(named_backbones(path)) else "name and keys"
        raise RecapError(
            f"By its {signs}, {path.name} is the checkpoint of {' or '.join(named)}, but the chosen backbone is "
            f"{backbone.name}. Choose {named[0]}, or rename the file if you mean to sample it another way."
        )


def check_not_nvfp4(path: PurePath, contents: Mapping[str, Any] | None = None) -> None:
    """Refuse 4-bit weights: in LongLive's own two layouts, which only its code runs, or in ComfyUI's."""
    keys = {key.rpartition(".")[2] for key in contents or ()}
    marked = "nvfp4" in str((contents or {}).get("checkpoint_format")) or "quantized_weight_values" in keys
    if marked or letters(path) in ("modelte", "model4o6"):
        raise RecapError(
            f"{path.name} holds NVFP4 weights in a layout that only LongLive's own code runs. "
            f"Use {LONGLIVE_2.checkpoint.name}, with fp8 weights if memory is short."
        )
    if "weight_scale_2" in keys:
        raise RecapError(
            f"{path.name} holds NVFP4 weights, which only ComfyUI's Load Diffusion Model runs. "
            "Open it with that node and choose the sampler's 'backbone', or use the original checkpoint."
        )
