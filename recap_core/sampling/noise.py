"""A seed's noise, and drawing it while the device is busy."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor


def noise(seed: int, block: int, step: int, size: tuple[int, ...]) -> Tensor:
    """Each step of each block has its own stream, the same on every device and at any video length."""
    return torch.from_numpy(np.random.default_rng([seed, block, step]).standard_normal(size, dtype=np.float32))


class NoiseAhead:
    """`noise` of one size. Asked for a step of a block, it starts on the same step of the next block on a thread."""

    def __init__(self, size: tuple[int, ...]) -> None:
        self.size = size
        self._thread = ThreadPoolExecutor(1, "recap-noise")  # it ends when this object goes
        self._ahead: dict[int, tuple[tuple[int, int], Future[Tensor]]] = {}

    def __call__(self, seed: int, block: int, step: int) -> Tensor:
        ready = self._ahead.get(step)
        drawn = ready[1].result() if ready and ready[0] == (seed, block) else noise(seed, block, step, self.size)
        self._ahead[step] = (seed, block + 1), self._thread.submit(noise, seed, block + 1, step, self.size)
        return drawn
