"""Models of a given size with random weights, and requests for them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn
from torchvision.models.optical_flow import raft_small

from ..geometry import FPS, MAX_SECONDS
from ..memory import MemorySettings
from ..model.load import build_transformer
from ..model.skeleton import WanShape, WanSkeleton
from ..novelty.flow import Raft
from ..novelty.scorer import flow_scorers
from ..request import Models, Prompt, Request
from ..vae.stream import build_decoder
from ..vae.tiny import TinyDecoder
from ..vae.wan import FULL_WIDTH, WanDecoder


def random_weights(build: Callable[[], nn.Module], blank: bool = False) -> dict[str, Tensor]:
    """Weights that keep activations near unit size. Tensors of one shape share their values."""
    with torch.device("meta"):
        layout = build().state_dict()
    if blank:
        return layout
    generator, drawn = torch.Generator().manual_seed(0), {}
    for size in sorted({like.shape for like in layout.values()}):
        spread = 1 / math.sqrt(size[1:].numel()) if size[1:].numel() > 1 else 0.1
        drawn[size] = torch.randn(size, generator=generator) * spread
    return {
        key: drawn[like.shape] + 1 if like.shape[1:].numel() == 1 and "bias" not in key else drawn[like.shape]
        for key, like in layout.items()
    }


@dataclass(frozen=True)
class Workload:
    """The defaults are the 1.3B model and the full decoder at the paper's size."""

    width: int = 832
    height: int = 480
    shape: WanShape = field(default_factory=WanShape)
    decoder_width: int = FULL_WIDTH

    def models(self, device: torch.device, dtype: torch.dtype, lossy: bool = False) -> Models:
        """With `lossy`, the tiny decoder and fp8 weights."""
        blank = device.type == "meta"
        weights = random_weights(partial(WanSkeleton, self.shape), blank)
        decoder = random_weights(TinyDecoder if lossy else partial(WanDecoder, self.decoder_width), blank)
        return Models(
            build_transformer(weights, device, dtype, fp8=lossy),
            build_decoder(decoder, device, dtype),
            flow_scorers(random_raft(device)),
        )

    def request(self, memory: MemorySettings | None = None) -> Request:
        """A video too long to finish, so that every block that is timed has its clean pass."""
        prompt = Prompt(torch.randn(64, self.shape.text_dim, generator=torch.Generator().manual_seed(0)))
        frames = MAX_SECONDS // 10 * FPS
        return Request((prompt,), frames, self.width, self.height, memory=memory or MemorySettings())


def random_raft(device: torch.device) -> Raft:
    """Untrained, its flow is nonsense, so most patches fire and the bank is full from the first block."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return Raft(raft_small().eval().requires_grad_(False).to(device))
