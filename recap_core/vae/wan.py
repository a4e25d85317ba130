"""The decoders and encoders of Wan 2.1, of its narrower LightVAE, and of Wan 2.2."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

import torch
from einops import rearrange
from torch import Tensor, nn

from ..errors import RecapError
from .carry import PAIR, Carry, Piece
from .layers import CausalConv, Head, Residual, middle, steps_of
from .pairs import PairConv, load_for_pairs
from .resample import RejoinDoubled, RejoinHalved, TimeDoubling, TimeHalving, bypassed, downsample, upsample
from .scale import to_model_scale, to_vae_scale

FULL_WIDTH = 96


class Family(NamedTuple):
    name: str
    channels: int  # of a latent
    fold: int  # the side of the square of pixels that the outermost layers take as one

    @property
    def stride(self) -> int:
        """The side of the square of pixels that one of a latent frame stands for."""
        return 8 * self.fold


WAN_21, WAN_22 = Family("Wan 2.1", 16, 1), Family("Wan 2.2", 48, 2)


def convs_of(step: nn.Module) -> Iterator[CausalConv | PairConv]:
    return (layer for layer in step.modules() if isinstance(layer, CausalConv | PairConv))


class WanDecoder(nn.Module):
    def __init__(self, width: int = FULL_WIDTH, family: Family = WAN_21) -> None:
        super().__init__()
        self.width, self.family, self.channels, self.stride = width, family, family.channels, family.stride
        stages: list[nn.Module] = []
        inputs = 4 * width
        for stage, outputs in enumerate((4 * width, 4 * width, 2 * width, width)):
            layers: list[nn.Module] = [Residual(channels, outputs) for channels in (inputs, outputs, outputs)]
            inputs = outputs // 2 if family is WAN_21 else outputs
            if stage < 3:
                layers.append(upsample(outputs, inputs, time=stage < 2))
            if family is WAN_21:
                stages += layers
            elif stage < 3:
                stages.append(bypassed("upsamples", layers, RejoinDoubled()))
            else:
                stages.append(nn.ModuleDict({"upsamples": nn.Sequential(*layers)}))
        self.conv2 = CausalConv(self.channels, self.channels, time=1, space=1)
        self.decoder = nn.ModuleDict(
            {
                "conv1": CausalConv(self.channels, 4 * width),
                "middle": middle(4 * width),
                "upsamples": nn.Sequential(*stages),
                "head": Head(width, 3 * family.fold**2),
            }
        )

    @property
    def steps(self) -> list[nn.Module]:
        return [self.conv2, *steps_of(self.decoder)]

    @property
    def reach(self) -> int:
        """How many earlier latent frames the frames of one depend on."""
        reach, rate = 0.0, 1
        for step in self.steps:
            reach += sum(conv.history for conv in convs_of(step)) / rate
            rate *= 2 if isinstance(step, TimeDoubling) else 1
        return math.ceil(reach)

    def forward(self, latents: Tensor, carry: Carry) -> Tensor:
        """Decode the next `[batch, channels, n, h, w]` latents, in the transformer's scale.

        Gives `[batch, 4n, H, W, 3]` (three frames fewer the first time), in -1..1 but not clamped.
        """
        inputs = to_vae_scale(latents).movedim(1, -1).to(self.conv2.weight.dtype).unbind(1)
        frames = torch.stack(carry.run(self.steps, deque(Piece([x.contiguous()]) for x in inputs)), dim=1)
        return rearrange(frames, "b t h w (c q p) -> b t (h p) (w q) c", c=3, p=self.family.fold)


class WanEncoder(nn.Module):
    def __init__(self, width: int = FULL_WIDTH, family: Family = WAN_21) -> None:
        super().__init__()
        self.family, self.channels, self.stride = family, family.channels, family.stride
        stages: list[nn.Module] = []
        inputs = width
        for stage, outputs in enumerate((width, 2 * width, 4 * width, 4 * width)):
            layers: list[nn.Module] = [Residual(inputs, outputs), Residual(outputs, outputs)]
            if stage < 3:
                layers.append(downsample(outputs, time=stage > 0))
            stages += layers if family is WAN_21 else [bypassed("downsamples", layers, RejoinHalved())]
            inputs = outputs
        self.encoder = nn.ModuleDict(
            {
                "conv1": CausalConv(3 * family.fold**2, width),
                "downsamples": nn.Sequential(*stages),
                "middle": middle(inputs),
                "head": Head(inputs, 2 * self.channels),
            }
        )
        self.conv1 = CausalConv(2 * self.channels, 2 * self.channels, time=1, space=1)

    def forward(self, frames: Tensor, carry: Carry) -> Tensor:
        """Encode the frames of the next latent frame, `[batch, 4, H, W, 3]` in -1..1 (one frame the first time).

        Gives `[batch, channels, 1, h, w]` in the transformer's scale.
        """
        fold, steps = self.family.fold, [*steps_of(self.encoder), self.conv1]
        folded = rearrange(frames, "b t (h p) (w q) c -> t b h w (c q p)", p=fold, q=fold)
        pairs = folded.to(self.conv1.weight.dtype, copy=True, memory_format=torch.contiguous_format).split(PAIR)
        # Each pair is one frame after time is first halved. Those two then go on as a pair.
        joined = 1 + next(at for at, step in enumerate(steps) if isinstance(step, TimeHalving))
        joined += isinstance(steps[joined], RejoinHalved)
        halved = carry.run(steps[:joined], deque(Piece(list(pair)) for pair in pairs))
        (moments,) = carry.run(steps[joined:], deque([Piece(halved)]))
        return to_model_scale(moments[:, None, ..., : self.channels].movedim(-1, 1).float())


Half = TypeVar("Half", WanDecoder, WanEncoder)


def build_wan_half(
    half: type[Half], weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype, name: str
) -> Half:
    """The decoder or the encoder, from the tensors of a whole VAE."""
    marks = {"decoder.upsamples.0.residual.0.gamma": WAN_21, "decoder.upsamples.0.upsamples.0.residual.0.gamma": WAN_22}
    family = next((family for mark, family in marks.items() if mark in weights), None)
    outermost = weights.get("decoder.head.0.gamma" if half is WanDecoder else "encoder.conv1.bias")
    if family is None or outermost is None:
        raise RecapError(
            f"{name} is not a Wan 2.1 VAE, nor a Wan 2.2 one. Use wan_2.1_vae.safetensors or wan2.2_vae.safetensors."
        )
    return load_for_pairs(lambda: half(len(outermost), family), weights, device, dtype, name, f"{family.name} VAE")
