"""How a block goes down the noise levels: what the model is shown at each, given what it has predicted so far."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import expm1, log

from torch import Tensor


class Solver(ABC):
    """For one block. `noise` gives a step's own noise."""

    def __init__(self, sigmas: Sequence[float], noise: Callable[[int], Tensor]) -> None:
        self.sigmas, self.noise = sigmas, noise

    @abstractmethod
    def noisy(self, step: int, clean: Tensor) -> Tensor:
        """The model's input, from the prediction of the step before. To begin at a later step, pass a source."""

    def _mixed(self, step: int, clean: Tensor) -> Tensor:
        return (1 - self.sigmas[step]) * clean + self.sigmas[step] * self.noise(step)


class Renoise(Solver):
    """Mixes each prediction with fresh noise at the next level."""

    def noisy(self, step: int, clean: Tensor) -> Tensor:
        return self._mixed(step, clean)


class UniPC(Solver):
    """Second-order UniPC with B(h) = e^h - 1 (arXiv:2302.04867), which draws noise once.

    Each prediction first corrects the move that led to it, and the next move starts from the corrected sample.
    """

    def __init__(self, sigmas: Sequence[float], noise: Callable[[int], Tensor]) -> None:
        super().__init__(sigmas, noise)
        self._sample: Tensor | None = None
        self._predictions: dict[int, Tensor] = {}

    def noisy(self, step: int, clean: Tensor) -> Tensor:
        if self._sample is None:
            self._sample = self._mixed(step, clean) if step else self.noise(step)
            return self._sample
        self._predictions[step - 1] = clean
        if step - 2 in self._predictions:
            self._sample = self._move(self._sample, step - 2)
        return self._move(self._sample, step - 1)

    def _move(self, sample: Tensor, step: int) -> Tensor:
        """From this step's level to the next, along the predictions at both and at the one before, as far as known."""
        known, (here, there) = self._predictions, self.sigmas[step : step + 2]
        h = _log_snr(here) - _log_snr(there)
        # A neighbouring prediction's place, where this step's is 0 and the next one's is 1.
        places = {at: (_log_snr(here) - _log_snr(self.sigmas[at])) / h for at in (step - 1, step + 1) if at in known}
        weights = dict.fromkeys(places, 0.5)
        if len(places) == 2:
            second = expm1(h) / h - 1
            total, moment = second / expm1(h), (2 * second / h - 1) / expm1(h)
            weights[step - 1] = (total - moment) / (1 - places[step - 1])
            weights[step + 1] = total - weights[step - 1]
        aim = known[step] + sum((known[at] - known[step]) * (weights[at] / places[at]) for at in places)
        return there / here * sample - (1 - there) * expm1(h) * aim


def _log_snr(sigma: float) -> float:
    return log((1 - sigma) / sigma)


SOLVERS: dict[str, type[Solver]] = {"renoise": Renoise, "unipc": UniPC}
