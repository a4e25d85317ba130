"""Two admission rules that ignore what the frames show: controls for what novelty is worth."""

import numpy as np
import torch
from torch import Tensor

from ..geometry import PATCH
from .rule import Scorer, State, last_of_each

STREAM = 2**32 - 1  # in the place of a denoising step's number, so that no noise shares these draws


class RandomScorer(Scorer):
    """Every patch draws a lot, so the bank is a uniform sample of the whole past.

    A latent frame's lots depend only on the seed and its number.
    """

    rule = "random"

    def __init__(self, seed: int, bank_frames: float = 1.0) -> None:
        self._seed, self._scored = seed, 0

    def __call__(self, frames: Tensor) -> Tensor:
        size = (frames.shape[1] // PATCH, frames.shape[2] // PATCH)
        first, self._scored = self._scored, self._scored + len(last_of_each(frames))
        return torch.stack([self._score(latent_frame, size) for latent_frame in range(first, self._scored)])

    def state(self) -> State:
        return {"scored": torch.tensor(self._scored)}

    def restore(self, state: State, last_frame: Tensor) -> None:
        self._scored = int(state["scored"])

    def _score(self, latent_frame: int, size: tuple[int, int]) -> Tensor:
        return 1 - torch.from_numpy(np.random.default_rng([self._seed, latent_frame, STREAM]).random(size, np.float32))


class RecentScorer(RandomScorer):
    """Each latent frame outranks all before it. Lots decide within one that fits only in part."""

    rule = "recent"

    def _score(self, latent_frame: int, size: tuple[int, int]) -> Tensor:
        return latent_frame + super()._score(latent_frame, size) / 2
