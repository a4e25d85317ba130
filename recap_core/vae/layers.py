"""The VAEs' layers, under the published tensor names. Each is a step, called with a piece and the carry.

These are the definition, and can be trained. `pairs` has quicker stand-ins for those that do most of the work.
Channels come last: that is the layout that convolution kernels want, and it makes the norm one fused call.
"""

from collections.abc import Iterator

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from ..model.attention import attend
from .between import normalise
from .carry import Carry, Piece


def steps_of(module: nn.Module) -> Iterator[nn.Module]:
    """Containers give the published names and the order, and nothing else."""
    if isinstance(module, nn.Sequential | nn.ModuleDict):
        for child in module.children():
            yield from steps_of(child)
    else:
        yield module


def conv2d(frame: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1, padding: int = 1) -> Tensor:
    return functional.conv2d(frame.movedim(-1, 1), weight, bias, stride, padding).movedim(1, -1).contiguous()


class CausalConv(nn.Conv3d):
    """A convolution that sees the present and the past, as channels side by side. Space is padded with zeros."""

    def __init__(self, inputs: int, outputs: int, time: int = 3, space: int = 3, stride: int = 1) -> None:
        super().__init__(inputs, outputs, (time, space, space), (stride, 1, 1))
        self.history = time - stride

    def forward(self, piece: Piece, carry: Carry) -> None:  # type: ignore[override]
        piece.frames = self.convolve(piece.settled(), carry)

    def convolve(self, frames: list[Tensor], carry: Carry) -> list[Tensor]:
        """With a history, `frames` must not change later."""
        if self.history:
            frames = carry.take(self, frames[0], self.history) + frames
            carry.frames[self] = frames[-self.history :]
        taps = self.weight.shape[2]
        weight = rearrange(self.weight, "o i t h w -> o h w (t i)")
        starts = range(0, len(frames) - taps + 1, self.stride[0])
        windows = (torch.cat(frames[at : at + taps], dim=-1) if taps > 1 else frames[at] for at in starts)
        if weight.shape[1] == 1:
            return [functional.linear(window, weight.flatten(1), self.bias) for window in windows]
        return [conv2d(window, weight.movedim(-1, 1), self.bias) for window in windows]


class Norm(nn.Module):
    def __init__(self, channels: int, axes: int = 3) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(channels, *[1] * axes))

    def forward(self, x: Tensor) -> Tensor:
        return normalise(x, self.gamma.flatten())


def _activated_conv(norm: Norm, conv: CausalConv, frames: list[Tensor], carry: Carry) -> list[Tensor]:
    return conv.convolve([functional.silu(norm(frame)) for frame in frames], carry)


class Head(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.parts = Norm(inputs), CausalConv(inputs, outputs)
        for name, part in zip("02", self.parts, strict=True):
            self.add_module(name, part)

    def forward(self, piece: Piece, carry: Carry) -> None:
        piece.frames = _activated_conv(*self.parts, piece.settled(), carry)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = Norm(inputs), CausalConv(inputs, outputs)
        self.second = Norm(outputs), CausalConv(outputs, outputs)
        self.residual = nn.ModuleDict(dict(zip("0236", (*self.first, *self.second), strict=True)))
        self.shortcut = CausalConv(inputs, outputs, time=1, space=1) if inputs != outputs else None

    def forward(self, piece: Piece, carry: Carry) -> None:
        changes = _activated_conv(*self.second, _activated_conv(*self.first, piece.settled(), carry), carry)
        if self.shortcut is not None:
            self.shortcut(piece, carry)
        piece.frames = [frame + change for frame, change in zip(piece.frames, changes, strict=True)]


class FrameAttention(nn.Module):
    """One head of attention within each frame."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = Norm(channels, axes=2)
        self.to_qkv = nn.Conv2d(channels, 3 * channels, 1)
        self.proj = nn.Conv2d(channels, channels, 1)

    def forward(self, piece: Piece, carry: Carry) -> None:
        piece.frames = [frame + self._attend(frame) for frame in piece.settled()]

    def _attend(self, x: Tensor) -> Tensor:
        qkv = functional.linear(self.norm(x), self.to_qkv.weight.flatten(1), self.to_qkv.bias)
        q, k, v = rearrange(qkv, "b h w (n c) -> n b (h w) 1 c", n=3)
        return functional.linear(attend(q, k, v).reshape(x.shape), self.proj.weight.flatten(1), self.proj.bias)


def middle(channels: int) -> nn.Sequential:
    return nn.Sequential(Residual(channels, channels), FrameAttention(channels), Residual(channels, channels))
