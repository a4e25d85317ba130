"""Loading a VAE for use: each 3x3x3 convolution becomes four 2D ones over a pair of frames (see `between`)."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..files import check_weights
from .between import mix
from .carry import Carry, Piece
from .layers import CausalConv, Head, Norm, Residual, conv2d
from .resample import SpaceDoubling

Module = TypeVar("Module", bound=nn.Module)
ALIGNMENT = 8  # channels; tensor cores take no other multiple


class PairConv(nn.Module):
    """A norm, SiLU and a causal convolution. Its products are left for the next step to add up."""

    history = 2

    def __init__(self, norm: Norm, conv: CausalConv, dtype: torch.dtype, spare: int = 0) -> None:
        super().__init__()
        assert conv.bias is not None
        self.in_channels, self.out_channels = conv.in_channels, conv.out_channels
        g0, g1, g2 = functional.pad(conv.weight.float(), (*(0, 0) * 4, 0, spare)).unbind(2)
        taps = g0, (g0 + g1 + g2) / 2, (g0 - g1 + g2) / 2, g2
        self.taps = nn.ParameterList([tap.to(dtype) for tap in taps])
        self.gamma = nn.Parameter(norm.gamma.flatten())
        self.bias = nn.Parameter(functional.pad(conv.bias, (0, spare)))

    def forward(self, piece: Piece, carry: Carry) -> None:
        like = (piece.products or piece.frames)[0]
        piece.products, carry.frames[self] = mix(
            piece.products, piece.bias, piece.frames, self.gamma, carry.take(self, like, self.history)
        )
        del like  # each mix is freed as its product is made
        for at, tap in zip(range(len(piece.products)), self.taps, strict=False):
            piece.products[at] = conv2d(piece.products[at], tap)
        piece.bias = self.bias


class PairResidual(nn.Module):
    def __init__(self, layer: Residual, dtype: torch.dtype) -> None:
        super().__init__()
        self.first, self.second = PairConv(*layer.first, dtype), PairConv(*layer.second, dtype)
        self.shortcut = layer.shortcut

    def forward(self, piece: Piece, carry: Carry) -> None:
        self.first(piece, carry)
        frames = piece.frames if self.shortcut is None else self.shortcut.convolve(piece.frames, carry)
        piece.frames = []
        self.second(piece, carry)
        piece.frames = frames


class PairHead(PairConv):
    def __init__(self, layer: Head, dtype: torch.dtype) -> None:
        norm, conv = layer.parts
        super().__init__(norm, conv, dtype, spare=-conv.out_channels % ALIGNMENT)

    def forward(self, piece: Piece, carry: Carry) -> None:
        super().forward(piece, carry)
        piece.frames = []
        piece.frames = [frame[..., : self.out_channels].contiguous() for frame in piece.settled()]


def load_for_pairs(
    build: Callable[[], Module],
    weights: Mapping[str, Tensor],
    device: torch.device,
    dtype: torch.dtype,
    name: str,
    what: str,
) -> Module:
    """Make a module with its own copy of the weights that it needs, combined and laid out as they are used."""
    with torch.device("meta"):
        module = build().requires_grad_(False)
    wanted = module.state_dict()
    check_weights(weights, wanted, name, what)
    source = device if device.type == "meta" else None
    module.load_state_dict({key: weights[key].to(source) for key in wanted}, assign=True)
    with torch.no_grad():
        _place(module, device, dtype)
    return module.eval().requires_grad_(False)


def _place(module: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """A layer at a time, so that only one is ever held in float32."""
    if isinstance(module, SpaceDoubling):
        module.weight = nn.Parameter(module.folded())
    for key, weight in list(module.named_parameters(recurse=False)):
        layout = torch.channels_last if weight.ndim == 4 else torch.contiguous_format
        module.register_parameter(key, nn.Parameter(weight.to(device, dtype, copy=True, memory_format=layout)))
    for key, child in list(module.named_children()):
        if isinstance(child, Residual | Head):
            child = PairResidual(child, dtype) if isinstance(child, Residual) else PairHead(child, dtype)
            module.add_module(key, child)
        _place(child, device, dtype)
