"""What every rollout yields."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..memory.bank import Turnover

StageHook = Callable[[str], None]
"""Called with the name of each stage of a block as it begins. Raise from it to cancel."""


@dataclass(frozen=True)
class Block:
    """A finished block. Everything in it is on the CPU."""

    index: int
    first_latent_frame: int
    latents: Tensor  # [16, frames, height / 8, width / 8], in the transformer's scale
    frames: Tensor | None  # [n, height, width, 3] bytes, trimmed to the length asked for
    scores: Tensor | None  # [frames, rows, cols], where there is a bank
    turnover: Turnover | None
    attention: Tensor | None  # the share of sink, bank, prior and current, where it was measured

    @property
    def last_frame(self) -> np.ndarray | None:
        return None if self.frames is None else self.frames[-1].numpy()
