"""The tiny decoders, as streams. They are quick and lossy.

`taew2_1` and `taew2_2` (by Ollin Boer Bohan) take latents in the transformer's scale. LightX2V's `lighttaew2_1` and
`lighttaew2_2` have the same tensors, and take the VAE's scale.
"""

from collections.abc import Mapping

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from .carry import Carry
from .pairs import load_for_pairs
from .scale import to_vae_scale
from .wan import WAN_21, WAN_22, Family

MARK = "decoder.22.bias"  # a tensor that only this family of decoders has


def _conv(inputs: int, outputs: int, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias)


class _Recurrent(nn.Module):
    """A residual block that sees each frame beside the one before."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        relu = nn.ReLU(inplace=True)
        self.conv = nn.Sequential(
            _conv(2 * channels, channels), relu, _conv(channels, channels), relu, _conv(channels, channels)
        )

    def forward(self, x: Tensor, carry: Carry) -> Tensor:
        before = torch.cat([*carry.take(self, x[:1], 1), x[:-1]]).contiguous(memory_format=torch.channels_last)
        carry.frames[self] = [x[-1:].clone()]
        return self.conv(torch.cat([x, before], dim=1)).add_(x).relu_()


class _Repeat(nn.Module):
    """Makes `times` frames of each."""

    def __init__(self, channels: int, times: int) -> None:
        super().__init__()
        self.times = times
        self.conv = nn.Conv2d(channels, times * channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return rearrange(self.conv(x), "t (n c) h w -> (t n) h w c", n=self.times).movedim(-1, 1)


class TinyDecoder(nn.Module):
    """Takes and gives what `WanDecoder` does, for one latent frame and a batch of one."""

    reach = 8  # three blocks look back at each of two stages with one frame to a latent frame, and at one with two
    STATE, WORK = 3 * (256 + 4 * 128 + 16 * 64), 9 * 64 * 64  # values for each pixel of a latent frame

    def __init__(self, family: Family = WAN_21, light: bool = False) -> None:
        super().__init__()
        self.family, self.channels, self.stride, self.light = family, family.channels, family.stride, light
        layers: list[nn.Module] = [nn.Tanh(), _conv(self.channels, 256), nn.ReLU(inplace=True)]
        for channels, outputs, times in ((256, 128, 1), (128, 64, 2), (64, 64, 2)):
            layers += [_Recurrent(channels) for _ in range(3)]
            layers += [nn.Upsample(scale_factor=2), _Repeat(channels, times), _conv(channels, outputs, False)]
        self.decoder = nn.ModuleList([*layers, nn.ReLU(inplace=True), _conv(64, 3 * family.fold**2)])

    def forward(self, latents: Tensor, carry: Carry) -> Tensor:
        limit, *layers = self.decoder
        x = (to_vae_scale(latents) if self.light else latents).squeeze(2)
        x = (3 * limit(x / 3)).to(next(self.parameters()).dtype, memory_format=torch.channels_last)
        for layer in layers:
            x = layer(x, carry) if isinstance(layer, _Recurrent) else layer(x)
        frames = functional.pixel_shuffle(x[-1:] if carry.is_first(self) else x, self.family.fold)
        return frames.movedim(1, -1)[None] * 2 - 1


def build_tiny_decoder(
    weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype, name: str, light: bool | None
) -> TinyDecoder:
    """Unless `light` says, a file is told as ComfyUI tells it: only those that are not light are in float16."""
    family = WAN_21 if weights[MARK].numel() == 3 else WAN_22
    light = weights[MARK].dtype != torch.float16 if light is None else light
    what = f"tiny {family.name} decoder"
    return load_for_pairs(lambda: TinyDecoder(family, light), weights, device, dtype, name, what)


def came_from_float16(weight: Tensor) -> bool:
    """Whether a large tensor was once in float16.

    It shows in bfloat16 too: an eighth of the values were then ties, which round to even, so 9/16 are even.
    """
    if weight.dtype == torch.bfloat16:
        return float((weight.view(torch.int16) % 2 == 0).float().mean()) > 17 / 32
    return torch.equal(weight.half().to(weight.dtype), weight)
