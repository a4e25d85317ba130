"""The bank's bookkeeping: the K best-scored patches ever offered, whatever their age, with a share for each scene.

A patch is named by its number in the video, `latent frame * rows * cols + row * cols + col`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..novelty.shares import bank_room, survivors


@dataclass(frozen=True)
class Turnover:
    """The patches that one offer put into the bank, and those it pushed out."""

    admitted: Tensor
    evicted: Tensor


class Bank:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.patches = torch.empty(0, dtype=torch.long)  # best first
        self.scores = torch.empty(0)
        self._scenes = [0]  # the first patch of each

    @classmethod
    def of_frames(cls, latent_frames: float, tokens: int) -> "Bank":
        """A bank with as many patches as that many latent frames of `tokens` patches each."""
        return cls(bank_room(latent_frames, tokens))

    def new_scene(self, first_patch: int) -> None:
        self._scenes.append(first_patch)

    def best(self, count: int) -> Tensor:
        """The patches that would stay if there were room for only so many."""
        return self.patches[self._survivors(self.patches, self.scores, count)]

    def offer(self, scores: Tensor, first_patch: int) -> tuple[Turnover, Tensor]:
        """Let consecutive patches compete. Only a positive score does, and the earlier patch wins a tie.

        Also gives the origin of each entry now held, as an index into the residents followed by `scores`.
        """
        residents = len(self.patches)
        patches = torch.cat([self.patches, first_patch + torch.arange(scores.numel())])
        scores = torch.cat([self.scores, scores.flatten().float()])
        contenders = (scores > 0).nonzero()[:, 0]
        winners = contenders[self._survivors(patches[contenders], scores[contenders], self.capacity)]
        evicted = self.patches[torch.isin(torch.arange(residents), winners, invert=True)]
        self.patches, self.scores = patches[winners], scores[winners]
        return Turnover(patches[winners[winners >= residents]], evicted), winners

    def _survivors(self, patches: Tensor, scores: Tensor, room: int) -> Tensor:
        scenes = torch.bucketize(patches, torch.tensor(self._scenes), right=True)
        return survivors(scores, scenes, len(self._scenes), room)
