"""An admission rule from the user's own file."""

from typing import Any

import torch
from torch import Tensor

from ..errors import RecapError
from ..files.own import load_own
from ..geometry import PATCH
from .rule import last_of_each


def own_scorer(name: str) -> Any:
    """Its class, under the name that a run records. Wrong scores would fill the bank wrongly and raise nothing."""

    class OwnScorer(load_own(name, "admission rule")):  # type: ignore[misc]
        rule = name

        def __call__(self, frames: Tensor) -> Tensor:
            scores = torch.as_tensor(super().__call__(frames)).to("cpu", torch.float32)
            wanted = [len(last_of_each(frames)), frames.shape[1] // PATCH, frames.shape[2] // PATCH]
            if list(scores.shape) != wanted:
                raise RecapError(
                    f"The admission rule {name} gave scores of shape {list(scores.shape)}, not {wanted}: "
                    "latent frames, rows and columns."
                )
            if not (scores.isfinite() & (scores >= 0)).all():
                raise RecapError(f"The admission rule {name} gave a score that is negative, infinite or NaN.")
            return scores

    return OwnScorer
