"""Building a `Transformer` from a checkpoint, outside ComfyUI."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from ..presets import Backbone
from .checkpoint import measure, open_checkpoint
from .forward import Transformer
from .fp8 import Fp8Linear, multiplies_in_8_bits
from .lora import Delta, merge, read_lora
from .scales import widened
from .skeleton import WanSkeleton

log = logging.getLogger(__name__)


def load_transformer(
    checkpoint: Path,
    device: torch.device,
    dtype: torch.dtype,
    *,
    backbone: Backbone | None = None,
    loras: Sequence[Path] = (),
    fp8: bool = False,
) -> Transformer:
    """`checkpoint` is a file or a diffusers folder. The LoRAs are merged in their order."""
    weights, notes = open_checkpoint(checkpoint, backbone)
    for note in notes:
        log.warning("%s", note)
    deltas: dict[str, list[Delta]] = {}
    for lora in loras:
        for key, changes in read_lora(lora, weights).items():
            deltas.setdefault(key, []).extend(changes)
    return build_transformer(weights, device, dtype, deltas=deltas, fp8=fp8)


def build_transformer(
    weights: Mapping[str, Tensor],
    device: torch.device,
    dtype: torch.dtype,
    *,
    deltas: Mapping[str, Sequence[Delta]] | None = None,
    fp8: bool = False,
) -> Transformer:
    """Place the weights one tensor at a time, so that no second copy of the model is ever held.

    `fp8` is lossy: it halves the memory of the layers' matrices, and multiplies in 8 bits on a card that can.
    """
    with torch.device("meta"):
        net = WanSkeleton(measure(weights))

    def merged(key: str) -> Tensor:
        return merge(widened(weights, key), (deltas or {}).get(key, ()))

    def placed(key: str) -> nn.Parameter:
        exact = key.startswith("patch_embedding.") or key.endswith("modulation")
        tensor = merged(key).to(device, torch.float32 if exact else dtype, copy=True)
        return nn.Parameter(tensor, requires_grad=False)

    narrow = fp8 and device.type == "cuda" and multiplies_in_8_bits(device, dtype)
    for name, module in list(net.named_modules()):
        if fp8 and isinstance(module, nn.Linear) and name.startswith("blocks."):
            net.set_submodule(name, Fp8Linear(merged(f"{name}.weight").float(), placed(f"{name}.bias"), narrow))
        else:
            for leaf, _ in list(module.named_parameters(recurse=False)):
                setattr(module, leaf, placed(f"{name}.{leaf}"))
    return Transformer(net.eval(), device, dtype)
