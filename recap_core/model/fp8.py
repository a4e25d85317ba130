"""Linear layers whose weights are stored in 8 bits, and multiplied in 8 bits on a card that can."""

import logging
from functools import cache

import torch
from torch import Tensor, nn

FP8 = torch.float8_e4m3fn
LARGEST = torch.finfo(FP8).max
FEW_TOKENS = 64  # these gain nothing from 8 bits, and widened they give a fingerprint that other cards can match
TOLERANCE = 0.05  # rounding the input to three bits of mantissa costs about 0.027

log = logging.getLogger(__name__)


class Fp8Linear(nn.Module):
    """A `narrow` layer rounds its input to 8 bits too. Any other widens its weight for each call.

    The 8-bit product that every capable card has, on Windows too, takes one scale to a matrix. Widening allows one
    to a row.
    """

    codes: Tensor
    scale: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, narrow: bool = False) -> None:
        super().__init__()
        self.narrow = narrow and all(side % 16 == 0 for side in weight.shape)
        peak = weight.abs().amax() if self.narrow else weight.abs().amax(dim=1, keepdim=True)
        scale = peak.clamp_min(1e-4) / LARGEST
        self.register_buffer("codes", (weight / scale).to(FP8).to(bias.device))
        self.register_buffer("scale", scale.to(bias.device))
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        return self.in_8_bits(x) if self.narrow and x.shape[:-1].numel() > FEW_TOKENS else self.widened(x)

    def widened(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.codes.to(x.dtype).mul_(self.scale), self.bias)

    def in_8_bits(self, x: Tensor) -> Tensor:
        """The input is read twice and written once, in 8 bits. Its scale never leaves the device."""
        rows = x.flatten(0, -2)
        scale = (torch.linalg.vector_norm(rows, torch.inf) / LARGEST).clamp_min_(torch.finfo(x.dtype).tiny)
        codes = torch.div(rows, scale, out=rows.new_empty(rows.shape, dtype=FP8))
        product = torch._scaled_mm(codes, self.codes.T, scale.float(), self.scale, self.bias, out_dtype=x.dtype)
        return product.unflatten(0, x.shape[:-1])


@cache
@torch.inference_mode()
def multiplies_in_8_bits(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether the 8-bit product runs on this device and agrees with the widened one."""
    draws = torch.randn(3, 256, 256, generator=torch.Generator().manual_seed(0))
    layer, x = Fp8Linear(draws[0] / 16, draws[1, 0].to(device, dtype), narrow=True), draws[2].to(device, dtype)
    try:
        wanted = layer.widened(x).float()
        agrees = bool((layer.in_8_bits(x) - wanted).norm() < TOLERANCE * wanted.norm())
    except (RuntimeError, TypeError, ValueError):  # an older card, or a torch without the kernel
        agrees = False
    if not agrees:
        log.info("This device does not multiply in 8 bits, so fp8 weights save memory but no time.")
    return agrees
