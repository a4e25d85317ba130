"""Admission by diversity: k-means over DINOv2 patch features, in memory that does not grow.

The past is a fixed number of weighted centres. Each latent frame's patches are clustered together with them.
In each cluster the new patch nearest the centre stands for it, and scores its distance from all that
was seen before; the others score 0. So the bank fills with one patch of each kind, the strangest first.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..dino import Dino
from ..files import check_tensor
from ..geometry import PATCH
from .rule import Scorer, ScorerMaker, State, last_of_each

CLUSTERS = 256
ROUNDS = 4
ALIKE = 1e-3  # a cosine distance below this is rounding


def diversity_scorers(dino: Dino) -> ScorerMaker:
    return lambda seed, bank_frames=1.0: DiversityScorer(dino)


class DiversityScorer(Scorer):
    rule = "dino"

    def __init__(self, dino: Dino) -> None:
        self._dino = dino
        self._centres: Tensor | None = None  # [clusters, features], of length 1
        self._weights = torch.empty(0)  # how many patches each stands for

    def __call__(self, frames: Tensor) -> Tensor:
        rows, cols = frames.shape[1] // PATCH, frames.shape[2] // PATCH
        features = (self._dino(frame, rows, cols)[1].flatten(0, 2) for frame in last_of_each(frames).split(1))
        return torch.stack([self._absorb(patches) for patches in features]).unflatten(1, (rows, cols)).cpu()

    def state(self) -> State:
        assert self._centres is not None
        return {"centres": self._centres.cpu(), "weights": self._weights.cpu()}

    def restore(self, state: State, last_frame: Tensor) -> None:
        self._centres, self._weights = (state[name].to(last_frame.device) for name in ("centres", "weights"))
        features = self._dino(last_frame[None], 1, 1)[1].shape[-1]
        check_tensor(self._centres, torch.float32, len(self._weights), features)
        check_tensor(self._weights, torch.float32, len(self._weights))

    def _absorb(self, patches: Tensor) -> Tensor:
        before, ones = self._centres, torch.ones_like(patches[:, 0])
        if before is None:
            self._centres, self._weights = cluster(patches, ones, CLUSTERS)
            return 0 * ones
        self._centres, self._weights = cluster(torch.cat([before, patches]), torch.cat([self._weights, ones]), CLUSTERS)
        likeness = patches @ self._centres.T
        stands_for = likeness.argmax(dim=0)[likeness.argmax(dim=1)] == torch.arange(len(ones), device=ones.device)
        distance = 1 - (patches @ before.T).amax(dim=1)
        return distance * (stands_for & (distance > ALIKE))


def cluster(points: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Weighted k-means on the unit sphere: up to `count` centres, and the weight that each gathered."""
    centres = points[_spread_out(points, count)]
    for _ in range(ROUNDS):
        nearest = (points @ centres.T).argmax(dim=1)
        members = (nearest == nearest.unique()[:, None]) * weights  # a product, unlike a scatter, repeats on a GPU
        centres = normalize(members @ points, dim=1)
    return centres, members.sum(dim=1)


def _spread_out(points: Tensor, count: int) -> list[int]:
    """Starting centres, each the farthest from those before it, so that a small new subject gets its own."""
    likeness = (points @ points.T).cpu().numpy()
    chosen, nearest = [0], likeness[0]
    while len(chosen) < count and nearest.min() < 1 - ALIKE:
        chosen.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, likeness[chosen[-1]])
    return chosen
