"""Telling one model from another by what it computes, whoever loaded it and however its LoRAs are applied."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..devices import DTYPES, device_name
from ..geometry import LATENT_CHANNELS
from .attention import attend
from .forward import Projected, Transformer

FLOAT32_TOLERANCE = 1e-4
ELSEWHERE = 4  # how much further rounding may take the output on another device or in another precision


@dataclass(frozen=True)
class Fingerprint:
    """A model's answer to one fixed, tiny input."""

    output: Tensor  # [channels, 1, 8, 8]
    dtype: str
    device: str

    @classmethod
    @torch.inference_mode()
    def of(cls, model: Transformer) -> "Fingerprint":
        draw = np.random.RandomState(0).standard_normal  # NumPy promises never to change this stream
        latents = torch.from_numpy(draw((1, model.shape.channels, 1, 8, 8))).float().to(model.device)
        text = model.read_text(torch.from_numpy(draw((1, 8, model.shape.text_dim))).float())
        output = model.velocity(latents, model.modulation([0.5]), text, _Alone())[0].cpu()
        return cls(output, str(model.dtype).removeprefix("torch."), device_name(model.device))

    @classmethod
    def of_weights(cls, module: nn.Module) -> "Fingerprint":
        """For a model that takes no LoRA and is too large to move for a trial: a sample of all its weights."""
        size, weights = (LATENT_CHANNELS, 1, 8, 8), [weight.detach().flatten() for weight in module.parameters()]
        sample = torch.cat([weight[:: len(weight) // 16 + 1].float().cpu() for weight in weights])
        picked = sample[torch.linspace(0, len(sample) - 1, math.prod(size)).long()]
        return cls(picked.view(size), str(module.dtype).removeprefix("torch."), "any")

    def distance(self, other: "Fingerprint") -> float:
        return float((self.output - other.output).norm() / other.output.norm())

    def matches(self, other: "Fingerprint") -> bool:
        """Whether rounding explains the difference."""
        rounding = max(FLOAT32_TOLERANCE, *(torch.finfo(DTYPES[one.dtype]).eps for one in (self, other)))
        alike = (self.dtype, self.device) == (other.dtype, other.device)
        return self.distance(other) <= rounding * (1 if alike else ELSEWHERE)


class _Alone:
    """A context in which a block attends to itself, without positions."""

    def write(self, layer: int, projected: Projected) -> Tensor:
        q, self._keys, self._values = projected.normalised()
        return q

    def read(self, layer: int, q: Tensor) -> Tensor:
        return attend(q, self._keys, self._values)
