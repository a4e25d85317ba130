"""The product's transformer, set up for training: its first weights, and a window that takes gradients."""

from dataclasses import dataclass, field
from functools import cache

import torch
from einops import rearrange
from torch import Tensor

from recap_core.geometry import Grid
from recap_core.mini.world import SCENES, SIDE, SUBJECTS
from recap_core.model.attention import attend
from recap_core.model.forward import Projected, Transformer
from recap_core.model.rope import frame_rope, rotate
from recap_core.model.skeleton import WanShape, WanSkeleton

SHAPE = WanShape(dim=128, ffn_dim=384, layers=4, text_dim=32)  # the text is widened with zeros when saved
GRID = Grid.of(SIDE, SIDE)
WORDS = torch.randn(len(SCENES) + len(SUBJECTS), SHAPE.text_dim, generator=torch.Generator().manual_seed(0))
LOCAL_CHANNELS = [44, 46, 48, 86, 88, 90]  # those that turn fastest with the row and the column

Times = tuple[int, ...]
Past = list[tuple[Tensor, Tensor]]  # each layer's keys, not yet rotated, and values


def prompt_rows(scene: Tensor, subject: Tensor) -> Tensor:
    """`[..., 2, 32]`. Attention gives the same for these two rows as for 256 copies of each."""
    return torch.stack([WORDS[scene], WORDS[len(SCENES) + subject]], dim=-2)


@cache
def _rope(times: Times) -> Tensor:
    return frame_rope(torch.tensor(times), GRID)


@dataclass
class Window:
    """A block at `times`, which attends to itself and to whole earlier latent frames. There is never a bank."""

    times: Times
    past_times: Times = ()
    past: Past = field(default_factory=list)
    bias: Tensor | None = None
    written: Past = field(default_factory=list)

    def write(self, layer: int, projected: Projected) -> Tensor:
        q, k, v = projected.normalised()
        self.written.append((k, v))
        return q

    def read(self, layer: int, q: Tensor) -> Tensor:
        k, v = self.written[layer]
        if self.past:
            k, v = (torch.cat(pair, dim=1) for pair in zip(self.past[layer], (k, v), strict=True))
        q, k = rotate(q, _rope(self.times)), rotate(k, _rope(self.past_times + self.times))
        return attend(q, k, v, self.bias)


class Student:
    """Computes in bfloat16, except on the way in from latents and out to them."""

    def __init__(self) -> None:
        self.net = WanSkeleton(SHAPE)
        self._model = Transformer(self.net, torch.device("cpu"), torch.float32)
        self._initialise()
        for name, layer in self.net.named_modules():
            if name in ("patch_embedding", "head.head"):
                layer.forward = torch.autocast("cpu", enabled=False)(layer.forward)
            elif isinstance(layer, torch.nn.RMSNorm):
                layer.register_forward_pre_hook(lambda _, inputs: inputs[0].float())

    def predict(self, noisy: Tensor, sigmas: Tensor, rows: Tensor, window: Window) -> Tensor:
        """The clean block."""
        modulation = self._model.modulation(sigmas.tolist())
        with torch.autocast("cpu", torch.bfloat16):
            velocity = self._model.velocity(noisy, modulation, self._model.read_text(rows), window)
        return noisy - sigmas.view(-1, 1, 1, 1, 1) * velocity

    def remember(self, latents: Tensor, rows: Tensor, window: Window) -> Past:
        modulation = self._model.modulation([0.0])
        with torch.autocast("cpu", torch.bfloat16):
            self._model.remember(latents, modulation, self._model.read_text(rows), window)
        return window.written

    @torch.no_grad()
    def _initialise(self) -> None:
        """Start as a network that hands its input through, and in which every other layer looks nearby."""
        weights = dict(self.net.named_parameters())
        spanning = torch.cat([torch.ones(SHAPE.dim, 1), torch.randn(SHAPE.dim, SHAPE.dim - 1)], dim=1)
        basis = torch.linalg.qr(spanning).Q[:, 1:]  # of zero mean, which the layer norms leave alone
        patch, anchor = basis[:, :64], basis[:, 64]
        weights["patch_embedding.weight"].copy_(rearrange(patch, "d (p q c) -> d c 1 p q", p=2, q=2))
        weights["patch_embedding.bias"].copy_(12 * anchor)  # so large that the norms are nearly linear
        weights["head.head.weight"].copy_(1.3 * patch.T)
        gains = {"head.head": 1.0, "time_embedding.2": 0.3, "time_projection.1": 0.3}
        for index in range(SHAPE.layers):
            block = f"blocks.{index}"
            gains |= {f"{block}.{name}": 0.1 for name in ("self_attn.o", "cross_attn.o", "ffn.2")}
            weights[f"{block}.modulation"][0, 2::3] = 1  # the gates
            for part in "qk":
                weights[f"{block}.self_attn.norm_{part}.weight"].fill_(1.5)
                if index % 2 == 0:
                    weights[f"{block}.self_attn.{part}.bias"][LOCAL_CHANNELS] = 5.0
        for name, gain in gains.items():
            weights[f"{name}.weight"].mul_(gain)
            weights[f"{name}.bias"].zero_()
