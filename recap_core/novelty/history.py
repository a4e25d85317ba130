"""Two admission rules that ignore what the pictures show: controls for what novelty is worth."""

import numpy as np
import torch
from torch import Tensor

from ..geometry import FRAMES_PER_LATENT, PATCH

STREAM = 2**32 - 1  # in the place of a denoising step's number, so that no noise shares these draws


class RandomScorer:
    """Every patch draws a lot, so the bank is a uniform sample of the whole past.

    A frame's lots depend only on the seed and the frame's number.
    """

    rule = "random"

    def __init__(self, seed: int) -> None:
        self._seed, self._next_frame = seed, 0

    def __call__(self, pictures: Tensor) -> Tensor:
        size = (pictures.shape[1] // PATCH, pictures.shape[2] // PATCH)
        frames = range(self._next_frame, self._next_frame - (-len(pictures) // FRAMES_PER_LATENT))
        self._next_frame = frames.stop
        return torch.stack([self._score(frame, size) for frame in frames])

    def _score(self, frame: int, size: tuple[int, int]) -> Tensor:
        return 1 - torch.from_numpy(np.random.default_rng([self._seed, frame, STREAM]).random(size, np.float32))


class RecentScorer(RandomScorer):
    """Each frame outranks all before it. Lots decide within a frame that fits only in part."""

    rule = "recent"

    def _score(self, frame: int, size: tuple[int, int]) -> Tensor:
        return frame + super()._score(frame, size) / 2
