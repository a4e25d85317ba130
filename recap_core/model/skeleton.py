"""The Wan module tree, with the published tensor names and no forward of its own."""

from dataclasses import dataclass

import torch
from torch import nn

from ..geometry import LATENT_CHANNELS

HEAD_DIM = 128
EPS = 1e-6
PATCH_SIZE = (1, 2, 2)


@dataclass(frozen=True)
class WanShape:
    """The sizes that differ between checkpoints. The defaults are those of the 1.3B model."""

    dim: int = 1536
    ffn_dim: int = 8960
    layers: int = 30
    text_dim: int = 4096
    freq_dim: int = 256
    channels: int = LATENT_CHANNELS

    @property
    def heads(self) -> int:
        return self.dim // HEAD_DIM


class Projections(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(dim, dim) for _ in range(4))
        self.norm_q, self.norm_k = (nn.RMSNorm(dim, eps=EPS) for _ in range(2))


class Layer(nn.Module):
    def __init__(self, shape: WanShape) -> None:
        super().__init__()
        self.self_attn = Projections(shape.dim)
        self.norm3 = nn.LayerNorm(shape.dim, eps=EPS)
        self.cross_attn = Projections(shape.dim)
        self.ffn = _two_layers(shape.dim, shape.ffn_dim, shape.dim, nn.GELU("tanh"))
        self.modulation = nn.Parameter(torch.zeros(1, 6, shape.dim))


class Head(nn.Module):
    def __init__(self, dim: int, channels: int) -> None:
        super().__init__()
        self.head = nn.Linear(dim, 4 * channels)
        self.modulation = nn.Parameter(torch.zeros(1, 2, dim))


class WanSkeleton(nn.Module):
    """Stands in for ComfyUI's `WanModel` outside ComfyUI, under the same attribute names."""

    def __init__(self, shape: WanShape) -> None:
        super().__init__()
        dim = self.dim = shape.dim
        self.ffn_dim, self.text_dim, self.freq_dim = shape.ffn_dim, shape.text_dim, shape.freq_dim
        self.in_dim = shape.channels
        self.patch_embedding = nn.Conv3d(shape.channels, dim, PATCH_SIZE, PATCH_SIZE)
        self.text_embedding = _two_layers(shape.text_dim, dim, dim, nn.GELU("tanh"))
        self.time_embedding = _two_layers(shape.freq_dim, dim, dim, nn.SiLU())
        self.time_projection = nn.Sequential(nn.SiLU(), nn.Linear(dim, 6 * dim))
        self.blocks = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.head = Head(dim, shape.channels)


def _two_layers(inputs: int, hidden: int, outputs: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), activation, nn.Linear(hidden, outputs))
