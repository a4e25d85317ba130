"""Decoding a video block by block, with whichever decoder a VAE file holds."""

from collections.abc import Mapping

import torch
from torch import Tensor

from .layers import Carry
from .tiny import MARK, TinyDecoder, build_tiny_decoder
from .wan import WanDecoder, build_wan_half

Decoder = WanDecoder | TinyDecoder


def build_decoder(
    weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype, name: str = "The VAE"
) -> Decoder:
    if MARK in weights:
        return build_tiny_decoder(weights, device, dtype, name)
    return build_wan_half(WanDecoder, weights, device, dtype, name)


class DecoderStream:
    """One video's way through a decoder. With `in_ram`, its state waits in host memory."""

    def __init__(self, decoder: Decoder, in_ram: bool = False) -> None:
        self._decoder, self._carry = decoder, Carry(in_ram)
        self.finite: Tensor | bool = True  # stays on the device until someone asks

    def __call__(self, latents: Tensor) -> Tensor:
        """The next `[16, frames, h, w]` latents, in the transformer's scale, as `[n, H, W, 3]` bytes."""
        pieces = []
        for frame in latents[None].split(1, dim=2):
            pictures = self._decoder(frame, self._carry)[0].float()
            self.finite = pictures.sum().isfinite() & self.finite
            pieces.append(pictures.add_(1).mul_(127.5).round_().clamp_(0, 255).to(torch.uint8))
        return torch.cat(pieces)
