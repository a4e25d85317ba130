"""Decoding a video block by block, with whichever decoder a VAE file holds."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath

import torch
from torch import Tensor

from ..errors import RecapError
from ..hub import WAN_VAE
from ..presets import Backbone
from .carry import Carry
from .parking import ParkedCarry, Parking
from .tiny import MARK, TinyDecoder, build_tiny_decoder
from .wan import WanDecoder, WanEncoder, build_wan_half

Decoder = WanDecoder | TinyDecoder


def build_decoder(
    weights: Mapping[str, Tensor],
    device: torch.device,
    dtype: torch.dtype,
    name: str = "The VAE",
    light: bool | None = None,
) -> Decoder:
    """`light` says which kind a tiny decoder is, for weights that were cast from their file's precision."""
    if MARK in weights:
        return build_tiny_decoder(weights, device, dtype, name, light)
    return build_wan_half(WanDecoder, weights, device, dtype, name)


def check_vae(half: Decoder | WanEncoder, backbone: Backbone, name: str = "The VAE") -> None:
    if half.channels != backbone.channels:
        own = PurePath((backbone.vae or WAN_VAE).name).name
        raise RecapError(f"{name} is for {half.family.name}, and {backbone.name} is not. Use {own}.")


class DecoderStream:
    """One video's way through a decoder. `parking` is one of its `parkings`; by default nothing waits in RAM."""

    def __init__(self, decoder: Decoder, parking: Parking | None = None) -> None:
        self._decoder, self._span = decoder, parking.span if parking else 1
        device = next(decoder.parameters()).device
        self._carry = ParkedCarry(parking, device) if parking and parking.steps else Carry()
        self.finite: Tensor | bool = True  # stays on the device until someone asks

    def __call__(self, latents: Tensor) -> Tensor:
        """The next `[channels, latent frames, h, w]` latents, in the transformer's scale, as `[n, H, W, 3]` bytes."""
        return torch.cat([x.mul_(127.5).round_().clamp_(0, 255).to(torch.uint8) for x in self._decode(latents)])

    def floats(self, latents: Tensor) -> Tensor:
        """The same frames in 0..1, not rounded."""
        return torch.cat([x.div_(2).clamp_(0, 1) for x in self._decode(latents)])

    def _decode(self, latents: Tensor) -> Iterator[Tensor]:
        """Frames in 0..2, a span at a time."""
        if len(latents) != self._decoder.channels:
            raise RecapError(
                f"The VAE is for {self._decoder.family.name}, with {self._decoder.channels} channels, "
                f"and the latents have {len(latents)}. Use the VAE of the backbone's Wan version."
            )
        for span in latents[None].split(self._span, dim=2):
            frames = self._decoder(span, self._carry)[0].float()
            self.finite = frames.sum().isfinite() & self.finite
            yield frames.add_(1)
