"""Building a `Transformer` from a checkpoint, outside ComfyUI."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from ..presets import Backbone
from .checkpoint import measure, read_checkpoint
from .forward import Transformer
from .lora import Delta, read_lora
from .scales import SCALE
from .skeleton import WanSkeleton


class Fp8Linear(nn.Module):
    """A linear layer whose weight is stored in 8 bits, scaled row by row, and widened for each call."""

    codes: Tensor
    scale: Tensor

    def __init__(self, weight: Tensor, bias: nn.Parameter) -> None:
        super().__init__()
        scale = weight.abs().amax(dim=1, keepdim=True).clamp_min(1e-4) / torch.finfo(torch.float8_e4m3fn).max
        self.register_buffer("codes", (weight / scale).to(torch.float8_e4m3fn).to(bias.device))
        self.register_buffer("scale", scale.to(bias.device))
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.codes.to(x.dtype).mul_(self.scale), self.bias)


def load_transformer(
    checkpoint: Path,
    device: torch.device,
    dtype: torch.dtype,
    *,
    backbone: Backbone | None = None,
    loras: Sequence[Path] = (),
    fp8: bool = False,
) -> Transformer:
    weights = read_checkpoint(checkpoint, backbone)
    for lora in loras:
        weights |= {k: weights[k].float() + d.dense().view_as(weights[k]) for k, d in read_lora(lora, weights).items()}
    return build_transformer(weights, device, dtype, fp8=fp8)


def build_transformer(
    weights: Mapping[str, Tensor],
    device: torch.device,
    dtype: torch.dtype,
    *,
    deltas: Mapping[str, Delta] | None = None,
    fp8: bool = False,
) -> Transformer:
    """Place the weights one tensor at a time, so that no second copy of the model is ever held.

    `fp8` is lossy: it halves the memory of the layers' matrices.
    """
    with torch.device("meta"):
        net = WanSkeleton(measure(weights))

    def merged(key: str) -> Tensor:
        tensor = weights[key]
        if (scale := weights.get(key.removesuffix(".weight") + SCALE)) is not None:
            tensor = tensor.float() * scale
        if deltas and key in deltas:
            tensor = tensor.float() + deltas[key].dense().view_as(tensor)
        return tensor

    def placed(key: str) -> nn.Parameter:
        exact = key.startswith("patch_embedding.") or key.endswith("modulation")
        tensor = merged(key).to(device, torch.float32 if exact else dtype, copy=True)
        return nn.Parameter(tensor, requires_grad=False)

    for name, module in list(net.named_modules()):
        if fp8 and isinstance(module, nn.Linear) and name.startswith("blocks."):
            net.set_submodule(name, Fp8Linear(merged(f"{name}.weight").float(), placed(f"{name}.bias")))
        else:
            for leaf, _ in list(module.named_parameters(recurse=False)):
                setattr(module, leaf, placed(f"{name}.{leaf}"))
    return Transformer(net.eval(), device, dtype)
