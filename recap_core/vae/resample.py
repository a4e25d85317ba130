"""The steps that change the size or the number of frames, and the weightless ways round Wan 2.2's stages."""

import torch
from einops import rearrange, reduce
from torch import Tensor, nn
from torch.nn import functional

from .carry import Carry, Piece
from .layers import CausalConv, conv2d


def upsample(inputs: int, outputs: int, time: bool) -> nn.ModuleDict:
    space = {"resample": nn.ModuleDict({"1": SpaceDoubling(inputs, outputs, 3)})}
    return nn.ModuleDict({"time_conv": TimeDoubling(inputs, 2 * inputs, space=1), **space} if time else space)


def downsample(channels: int, time: bool) -> nn.ModuleDict:
    space = {"resample": nn.ModuleDict({"1": SpaceHalving(channels, channels, 3)})}
    return nn.ModuleDict({**space, "time_conv": TimeHalving(channels, channels, space=1, stride=2)} if time else space)


class TimeDoubling(CausalConv):
    """Makes two of every frame but the first, which it does not even remember."""

    def forward(self, piece: Piece, carry: Carry) -> None:  # type: ignore[override]
        if not carry.is_first(self):
            piece.frames = [half for both in self.convolve(piece.settled(), carry) for half in both.chunk(2, dim=-1)]
            piece.bypass = [frame for frame in piece.bypass for _ in range(2)]


class TimeHalving(CausalConv):
    """Makes one of every two frames after the first."""

    def forward(self, piece: Piece, carry: Carry) -> None:  # type: ignore[override]
        if carry.is_first(self):
            carry.frames[self] = [frame.clone() for frame in piece.settled()]
        else:
            super().forward(piece, carry)


class SpaceHalving(nn.Conv2d):
    def forward(self, piece: Piece, carry: Carry) -> None:  # type: ignore[override]
        padded = (functional.pad(frame, (0, 0, 0, 1, 0, 1)) for frame in piece.settled())
        piece.frames = [conv2d(frame, self.weight, self.bias, stride=2, padding=0) for frame in padded]


class SpaceDoubling(nn.Conv2d):
    """Nearest-neighbour doubling and a 3x3 convolution, as four 2x2 ones on the small frame: 4/9 of the work."""

    def forward(self, piece: Piece, carry: Carry) -> None:  # type: ignore[override]
        kernels = self.folded()
        piece.frames = [self._interleave(conv2d(frame, kernels)) for frame in piece.settled()]

    def folded(self) -> Tensor:
        """Along each axis, taps (a, b, c) see inputs (i-1, i, i) at output 2i and (i, i, i+1) at 2i+1."""
        if self.weight.shape[-1] == 2:
            return self.weight  # `pairs` has stored them

        def fold(taps: Tensor) -> Tensor:
            a, b, c = taps.unbind(-1)
            return torch.stack([torch.stack([a, b + c], dim=-1), torch.stack([a + b, c], dim=-1)])

        return rearrange(fold(fold(self.weight.float()).transpose(-1, -2)), "p q o i w h -> (p q o) i h w")

    def _interleave(self, y: Tensor) -> Tensor:
        """Output pixel (2i + p, 2j + q) is part (p, q) of `y` at (i + p, j + q). Its bias is added on the way."""
        assert self.bias is not None
        (batch, rows, cols, _), channels = y.shape, self.out_channels
        pixel, row = 4 * channels, 4 * channels * cols
        size = (batch, rows - 1, 2, cols - 1, 2, channels)
        parts = y.as_strided(size, (rows * row, row, row + 2 * channels, pixel, pixel + channels, 1))
        whole = torch.add(parts, self.bias, out=None if y.requires_grad else y.new_empty(size))
        return whole.flatten(3, 4).flatten(1, 2)


def bypassed(name: str, layers: list[nn.Module], rejoin: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict({"leave": Leave(), name: nn.Sequential(*layers), "rejoin": rejoin})


class Leave(nn.Module):
    def forward(self, piece: Piece, carry: Carry) -> None:
        piece.bypass = [frame.clone() for frame in piece.settled()]


class RejoinDoubled(nn.Module):
    """Adds the stage's input, repeated. Where the stage halves the channels, odd ones go to odd rows."""

    def forward(self, piece: Piece, carry: Carry) -> None:
        for frame, before in zip(piece.settled(), piece.bypass, strict=True):
            parts = frame.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
            parts += rearrange(before, "b h w (c p) -> b h p w 1 c", c=frame.shape[-1])
        piece.bypass = []


class RejoinHalved(nn.Module):
    """Adds the stage's input, averaged. Where the stage halves time, two frames go to alternate channels."""

    def forward(self, piece: Piece, carry: Carry) -> None:
        frames = piece.settled()
        _, rows, cols, channels = frames[0].shape
        means = [reduce(x, "b (h p) (w q) c -> b h w c", "mean", h=rows, w=cols) for x in piece.bypass]
        if means[0].shape[-1] != channels:
            means = [torch.stack([torch.zeros_like(means[0]), *means][-2:], dim=-1).flatten(-2)]
        piece.frames, piece.bypass = [frame + mean for frame, mean in zip(frames, means, strict=True)], []
