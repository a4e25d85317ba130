"""Which slots of the cache hold which latent frames. Every policy keeps this order:

[ open block | single patches | whole latent frames ]
"""

from collections.abc import Sequence

import torch
from torch import Tensor


class Layout:
    def __init__(self, tokens: int) -> None:
        self._tokens = tokens  # in a latent frame
        self._starts: dict[int, int] = {}  # each latent frame's first slot

    def held(self, start: int = 0, stop: float = float("inf")) -> list[int]:
        """The latent frames of this range that are in the cache, in the order of their slots."""
        return sorted((each for each in self._starts if start <= each < stop), key=self._starts.__getitem__)

    def slots(self, latent_frames: Sequence[int]) -> Tensor:
        """Where their tokens are now."""
        starts = torch.tensor([self._starts[latent_frame] for latent_frame in latent_frames], dtype=torch.long)
        return (starts[:, None] + torch.arange(self._tokens)).flatten()

    def per_token(self, times: Sequence[int]) -> Tensor:
        return torch.tensor(times, dtype=torch.long).repeat_interleave(self._tokens)

    def settle(self, first: int, count: int, recalled: Sequence[int] = (), patches: int = 0) -> Tensor:
        """Note where a recall has put things, behind a block of `count` latent frames. Give the patches' slots."""
        block = count * self._tokens
        self._starts = {each: block + patches + place * self._tokens for place, each in enumerate(recalled)}
        self._starts |= {first + place: place * self._tokens for place in range(count)}
        return block + torch.arange(patches)

    def forget_from(self, first: int) -> None:
        self.keep(self.held(stop=first))

    def keep(self, latent_frames: Sequence[int]) -> None:
        """Forget all others."""
        self._starts = {latent_frame: self._starts[latent_frame] for latent_frame in latent_frames}
