"""The LoRAs on a MODEL, judged by what they change. The host only logs one that it cannot apply."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import comfy.lora
import comfy.lora_convert
import comfy.utils
import folder_paths
import torch
from comfy.weight_adapter import LoRAAdapter, WeightAdapterBase
from torch import Tensor

from ...recap_core.errors import RecapError
from ...recap_core.files import DAMAGE
from ...recap_core.model.alpha import read_scaling
from ...recap_core.model.lora import TEXT_ENCODER
from .graph import upstream

BYPASS_LOADERS = ("LoraLoaderBypass", "LoraLoaderBypassModelOnly")
LOADERS = ("LoraLoader", "LoraLoaderModelOnly", *BYPASS_LOADERS)
OUR_LOADER = "choose it as 'backbone_lora' in Load Causal Backbone"


def check_loras(model: Any) -> list[str]:
    """Refuse a LoRA that cannot act. Returns notes on those that act otherwise than their makers meant."""
    notes, bypassing = [], ""
    for kind, inputs in upstream():
        name = inputs.get("lora_name")
        if kind not in LOADERS or not isinstance(name, str) or inputs.get("strength_model") == 0:
            continue
        patches, said = _read(model, Path(folder_paths.get_full_path_or_raise("loras", name)), kind in BYPASS_LOADERS)
        notes += said
        if kind in BYPASS_LOADERS and any(isinstance(patch, WeightAdapterBase) for patch in patches.values()):
            if bypassing:
                raise RecapError(
                    f"ComfyUI keeps only the last bypass LoRA on a model, {bypassing}, so {name} would do nothing. "
                    "Load it with Load LoRA."
                )
            bypassing = name
    carried = ((key, entry[1]) for key, entries in model.patches.items() for entry in entries if entry[0])
    _check_fit(model, carried, "A LoRA on this model")  # from any other pack's loader
    return notes


def _read(model: Any, path: Path, bypass: bool) -> tuple[dict[str, Any], list[str]]:
    """What the stock loaders make of a file."""
    contents = comfy.lora_convert.convert_lora(comfy.utils.load_torch_file(str(path), safe_load=True))
    layers = comfy.lora.model_lora_keys_unet(model.model, {})
    patches = comfy.lora.load_lora(contents, layers, log_missing=False)
    for_model = {key: value for key, value in contents.items() if not TEXT_ENCODER.search(key)}
    if contents and not for_model:
        return {}, [f"The LoRA {path.name} is for the text encoder alone. It acts only through its loader's CLIP."]
    if not patches:
        raise RecapError(
            f"The LoRA {path.name} matches none of the model's layers in ComfyUI's loader, so it would do nothing. "
            f"Bypass its loader, or if it was made for this backbone, {OUR_LOADER}, which reads more layouts."
        )
    _check_fit(model, patches.items(), f"The LoRA {path.name}")
    if faults := list(_faults(path, for_model, patches, layers, bypass)):
        return patches, [
            f"ComfyUI's loader {' and '.join(faults)} of the LoRA {path.name}. To use it whole, {OUR_LOADER}."
        ]
    if all(isinstance(patch, LoRAAdapter) and not patch.weights[0].float().any() for patch in patches.values()):
        return patches, [f"The LoRA {path.name} changes nothing: its factors are zero."]
    return patches, []


def _faults(
    path: Path, contents: Mapping[str, Any], patches: Mapping[str, Any], layers: Mapping[str, str], bypass: bool
) -> Iterator[str]:
    used = {key for patch in patches.values() for key in getattr(patch, "loaded_keys", ())}
    plain = {f"{layer}.{leaf}" for layer in layers for leaf in ("alpha", "dora_scale", "diff", "diff_b", "set_weight")}
    if skipped := contents.keys() - used - plain:
        yield f"skips {len(skipped)} of the {len(contents)} tensors"
    factors = {name: patches[key].weights for name, key in layers.items() if isinstance(patches.get(key), LoRAAdapter)}
    scaling = read_scaling(path, contents)
    if any(alpha is None and scaling.of(name, len(down)) != 1 for name, (_, down, alpha, *_) in factors.items()):
        yield "ignores the alpha in the header"
    if bypass and any(key.endswith(".dora_scale") for key in contents):
        yield "ignores the DoRA magnitudes"


def _check_fit(model: Any, patches: Iterable[tuple[str, Any]], name: str) -> None:
    trials: dict[object, tuple[str, Any, torch.Size]] = {}  # layers of one shape with patches of one shape fare alike
    for key, patch in patches:
        if isinstance(patch, WeightAdapterBase) or (isinstance(patch, tuple) and patch[:1] == ("diff",)):
            weight = comfy.utils.get_attr(model.model, key)
            parts = getattr(patch, "weights", None) or patch[1]
            shapes = tuple(part.shape for part in (weight, *parts) if isinstance(part, Tensor))
            trials.setdefault((type(patch), shapes), (key, patch, weight.shape))
    for key, patch, shape in trials.values():
        if not _acts(patch, key, shape):
            raise RecapError(
                f"{name} was made for a model of another size, such as Wan 14B: it does not fit "
                f"{key.removeprefix('diffusion_model.')}, and would do nothing there. Bypass its loader."
            )


def _acts(patch: Any, key: str, shape: torch.Size) -> bool:
    """Have the host apply the patch to a stand-in. It shows each change to a callback, even a change of zero."""
    changes = []

    def watch(change: Tensor) -> Tensor:
        changes.append(change.shape)
        return change

    try:
        patched = comfy.lora.calculate_weight([(1.0, patch, 1.0, None, watch)], torch.ones(shape), key)
    except DAMAGE:
        return False
    return patched.shape == shape and (shape in changes or bool((patched != 1).any()))
