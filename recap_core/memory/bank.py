"""The bank's bookkeeping: the K best-scored patches ever offered, whatever their age.

A patch is named by its number in the video, `latent frame * rows * cols + row * cols + col`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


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

    @classmethod
    def of_frames(cls, latent_frames: float, tokens: int) -> "Bank":
        """A bank with as many patches as that many latent frames of `tokens` patches each."""
        return cls(max(1, round(latent_frames * tokens)))

    def offer(self, scores: Tensor, first_patch: int) -> tuple[Turnover, Tensor]:
        """Let consecutive patches compete. Only a positive score does, and the earlier patch wins a tie.

        Also gives the origin of each entry now held, as an index into the residents followed by `scores`.
        """
        residents = len(self.patches)
        patches = torch.cat([self.patches, first_patch + torch.arange(scores.numel())])
        scores = torch.cat([self.scores, scores.flatten().float()])
        contenders = (scores > 0).nonzero()[:, 0]
        ranking = contenders[scores[contenders].sort(descending=True, stable=True).indices]
        winners, losers = ranking[: self.capacity], ranking[self.capacity :]
        self.patches, self.scores = patches[winners], scores[winners]
        return Turnover(patches[winners[winners >= residents]], patches[losers[losers < residents]]), winners
