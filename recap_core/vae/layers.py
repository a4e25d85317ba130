"""The VAE's layers, under the published tensor names.

Activations are `[batch, time, height, width, channels]`. Channels last is the layout that
convolution kernels want, and it makes the norm one fused call.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from ..devices import copy_to_ram, transfer
from ..files import check_weights
from ..model.attention import attend

Module = TypeVar("Module", bound=nn.Module)


def load_channels_last(
    build: Callable[[], Module],
    weights: Mapping[str, Tensor],
    device: torch.device,
    dtype: torch.dtype,
    name: str,
    what: str,
) -> Module:
    """Make a module with its own copy of the weights that it needs, laid out like the activations."""
    with torch.device("meta"):
        module = build()
    wanted = module.state_dict()
    check_weights(weights, wanted, name, what)
    layouts = {5: torch.channels_last_3d, 4: torch.channels_last}
    placed = {
        key: weights[key].to(device, dtype, copy=True, memory_format=layouts.get(like.ndim, torch.contiguous_format))
        for key, like in wanted.items()
    }
    module.load_state_dict(placed, assign=True)
    return module.eval().requires_grad_(False)


class Footprint(NamedTuple):
    """A decoder's bytes for each latent pixel."""

    state: int = 0  # all that is carried
    state_in_use: int = 0  # the most of it that is on the device while the rest is parked
    work: int = 0  # activations at their peak


class Carry:
    """What a stream carries from call to call: the last input frames of each causal layer."""

    def __init__(self, in_ram: bool = False) -> None:
        self._on_host = in_ram
        self._frames: dict[nn.Module, Tensor] = {}
        self._parked: dict[nn.Module, Tensor] = {}
        self._seen: set[nn.Module] = set()

    def is_first(self, layer: nn.Module) -> bool:
        """True the first time that a layer asks."""
        first = layer not in self._seen
        self._seen.add(layer)
        return first

    def extend(self, layer: nn.Module, x: Tensor, frames: int) -> Tensor:
        """`x` preceded by the `frames` that this layer saw last (zeros at the start). `x` must not change later."""
        joined = torch.cat([self._take(layer, x, frames), x], dim=1)
        self._frames[layer] = x if x.shape[1] == frames else joined[:, -frames:].clone()
        return joined

    def park(self) -> None:
        """With `in_ram`, move what is carried on the device to host memory, until its layer asks again."""
        while self._on_host and self._frames:
            layer, past = self._frames.popitem()
            self._parked[layer] = transfer(past, self._parked[layer]) if layer in self._parked else copy_to_ram(past)

    def _take(self, layer: nn.Module, like: Tensor, frames: int) -> Tensor:
        if layer in self._frames:
            return self._frames.pop(layer)
        size = (len(like), frames, *like.shape[2:])
        return transfer(self._parked[layer], like.new_empty(size)) if layer in self._parked else like.new_zeros(size)


class CausalConv(nn.Conv3d):
    """A convolution that sees the present and the past. Space is padded with zeros."""

    def __init__(self, inputs: int, outputs: int, time: int = 3, space: int = 3, stride: int = 1) -> None:
        super().__init__(inputs, outputs, (time, space, space), (stride, 1, 1), (0, space // 2, space // 2))
        self.history = time - stride

    def forward(self, x: Tensor, carry: Carry) -> Tensor:  # type: ignore[override]
        if self.history:
            x = carry.extend(self, x, self.history)
        if len(x) == 1 and not _has_good_conv3d(x):
            return self._tap_by_tap(x[0].movedim(-1, 1)).movedim(1, -1)[None]
        return super().forward(x.movedim(-1, 1)).movedim(1, -1)

    def _tap_by_tap(self, x: Tensor) -> Tensor:
        """The same as a sum of 2D convolutions."""
        windows, taps = x.unfold(0, self.weight.shape[2], self.stride[0]).unbind(-1), self.weight.unbind(2)
        y = functional.conv2d(windows[0], taps[0], self.bias, padding="same")
        for window, tap in zip(windows[1:], taps[1:], strict=True):
            y += functional.conv2d(window, tap, padding="same")
        return y


def _has_good_conv3d(x: Tensor) -> bool:
    """Only cuDNN's can be relied on, and torch 2.9 often bypasses it.

    The GPU fallback takes 8 GB of scratch memory, the CPU's is slow for one input, and older MPS's is wrong.
    """
    return x.is_meta or (x.is_cuda and torch.backends.cudnn.enabled and not torch.__version__.startswith("2.9."))


class Norm(nn.Module):
    def __init__(self, channels: int, axes: int = 3) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(channels, *[1] * axes))

    def forward(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], self.gamma.flatten(), 1e-20)


class Chain(nn.Sequential):
    """Layers in order. Those that depend on time are given the carry."""

    def forward(self, x: Tensor, carry: Carry) -> Tensor:  # type: ignore[override]
        for layer in self:
            x = layer(x, carry) if isinstance(layer, CausalConv | Residual | Upsample | Downsample) else layer(x)
        return x


def activated_conv(inputs: int, outputs: int) -> list[nn.Module]:
    return [Norm(inputs), nn.SiLU(inplace=True), CausalConv(inputs, outputs)]


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        norm, silu, conv = activated_conv(outputs, outputs)
        dropout = nn.Identity()  # keeps the published numbering
        self.residual = Chain(*activated_conv(inputs, outputs), norm, silu, dropout, conv)
        self.shortcut = CausalConv(inputs, outputs, time=1, space=1) if inputs != outputs else None

    def forward(self, x: Tensor, carry: Carry) -> Tensor:
        return self.residual(x, carry).add_(x if self.shortcut is None else self.shortcut(x, carry))


class FrameAttention(nn.Module):
    """One head of attention within each frame."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = Norm(channels, axes=2)
        self.to_qkv = nn.Conv2d(channels, 3 * channels, 1)
        self.proj = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        qkv = functional.linear(self.norm(x), self.to_qkv.weight.flatten(1), self.to_qkv.bias)
        q, k, v = rearrange(qkv, "b t h w (n c) -> n (b t) (h w) 1 c", n=3)
        return x + functional.linear(attend(q, k, v).reshape(x.shape), self.proj.weight.flatten(1), self.proj.bias)


def middle(channels: int) -> Chain:
    return Chain(Residual(channels, channels), FrameAttention(channels), Residual(channels, channels))


class Upsample(nn.Module):
    """Doubles height and width and halves the channels. With `time`, doubles every frame but the first."""

    def __init__(self, channels: int, time: bool) -> None:
        super().__init__()
        self.resample = nn.ModuleDict({"1": nn.Conv2d(channels, channels // 2, 3)})
        self.time_conv = CausalConv(channels, 2 * channels, space=1) if time else None

    def forward(self, x: Tensor, carry: Carry) -> Tensor:
        if self.time_conv is not None and not carry.is_first(self):
            x = rearrange(self.time_conv(x, carry), "b t h w (n c) -> b (t n) h w c", n=2)
        conv = self.resample["1"]
        assert isinstance(conv, nn.Conv2d) and conv.bias is not None
        y = functional.conv2d(
            rearrange(x, "b t h w c -> (b t) c h w"),
            _fold_doubling(conv.weight),
            conv.bias.repeat(4),
            padding=1,
        )
        y = rearrange(y, "(b t) (p q c) h w -> b t (h p) (w q) c", b=len(x), p=2, q=2)
        return y[:, :, 1:-1, 1:-1].contiguous()


def _fold_doubling(weight: Tensor) -> Tensor:
    """Four 2x2 kernels that equal nearest-neighbour doubling followed by the 3x3 one, at 4/9 of the work.

    Along each axis, taps (a, b, c) see inputs (i, i, i+1) at output 2i+1 and (i, i+1, i+1) at 2i+2.
    """

    def fold(taps: Tensor) -> Tensor:
        a, b, c = taps.unbind(-1)
        return torch.stack([torch.stack([a + b, c], dim=-1), torch.stack([a, b + c], dim=-1)])

    folded = fold(fold(weight.float()).transpose(-1, -2))
    return rearrange(folded, "p q o i w h -> (p q o) i h w").to(weight.dtype)


class Downsample(nn.Module):
    """Halves height and width. With `time`, also halves the frames after the first."""

    def __init__(self, channels: int, time: bool) -> None:
        super().__init__()
        self.resample = nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(channels, channels, 3, stride=2))
        self.time_conv = CausalConv(channels, channels, space=1, stride=2) if time else None

    def forward(self, x: Tensor, carry: Carry) -> Tensor:
        y = self.resample(rearrange(x, "b t h w c -> (b t) c h w"))
        y = rearrange(y, "(b t) c h w -> b t h w c", b=len(x))
        if self.time_conv is None:
            return y
        if carry.is_first(self):
            carry.extend(self.time_conv, y, self.time_conv.history)
            return y
        return self.time_conv(y, carry)
