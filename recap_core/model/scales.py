"""Scaled fp8 checkpoints, whose writers name and announce the scales in several ways."""

from collections.abc import Mapping

from torch import Tensor

from ..errors import RecapError

SCALE = ".weight_scale"
SPELLINGS = ("weight_scale", "scale_weight")
# These describe the file or the activations. The weights' own types and scales say all that is needed.
NOTICES = ("scaled_fp8", "comfy_quant", "scale_input", "input_scale")


def settle_scales(found: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    """The same weights, where an 8-bit matrix may have one number under `LAYER.weight_scale` and nothing else has."""
    weights = {key: value for key, value in found.items() if key.rpartition(".")[2] not in SPELLINGS + NOTICES}
    for key, scale in found.items():
        layer, _, leaf = key.rpartition(".")
        weight = weights.get(f"{layer}.weight")
        if leaf not in SPELLINGS or weight is None:
            continue
        if scale.numel() != 1 or not weight.is_floating_point():
            raise RecapError(
                f"{name} is quantized, but not as fp8 with one scale to a layer. Use the original checkpoint, "
                "or in ComfyUI open this one with Load Diffusion Model and choose the sampler's 'backbone'."
            )
        if weight.element_size() == 1 and weight.ndim == 2:
            weights[layer + SCALE] = scale.float().reshape(())
        else:
            weights[f"{layer}.weight"] = weight.float() * scale.item()
    return weights


def widened(weights: Mapping[str, Tensor], key: str) -> Tensor:
    """One tensor of settled weights, with its scale multiplied in if it has one."""
    scale = weights.get(key.removesuffix(".weight") + SCALE)
    return weights[key] if scale is None else weights[key].float() * scale
