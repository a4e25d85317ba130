"""The reappearance test: an empty scene, a ball, the empty scene again, and a ball again.

No prompt names a colour, and a cut between shots empties the window. So the second ball can match the
first only by chance, or through a memory that reaches across the gap.
"""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from ..generate import generate
from ..geometry import frames_in
from ..memory import MemorySettings
from ..model.text import read_prompts
from ..presets import MINI
from ..request import Models, Prompt, Request
from ..sampling.block import Block
from ..trace import Trace
from . import PROMPTS, world
from .judge import Look, Sightings
from .model import prompt_text

EMPTY, LEFT, RIGHT = world.SUBJECTS
ALIKE = 0.25  # under half the distance between neighbouring ring colours


@dataclass(frozen=True)
class Verdict:
    """A look is None unless a whole ball is in every latent frame of its shot."""

    first: Look | None
    second: Look | None
    gone: bool  # no trace of a ball in the empty shots
    distance: float  # in RGB (0..1) between the two balls: the larger of the ring's and the centre's

    @property
    def present(self) -> bool:
        return self.first is not None and self.second is not None

    @property
    def alike(self) -> bool:
        return self.present and self.distance < ALIKE

    def __str__(self) -> str:
        first, second = (str(look or "no whole ball") for look in (self.first, self.second))
        return f"{first}, then {second}: {'alike' if self.alike else 'not alike'} (colour distance {self.distance:.2f})"


@dataclass(frozen=True)
class Take:
    """One run of a story."""

    frames: Tensor  # [n, 128, 128, 3] bytes
    trace: Trace
    verdict: Verdict  # on the frames


@dataclass(frozen=True)
class Story:
    scene: str = world.SCENES[0]
    blocks: tuple[int, int, int, int] = (2, 4, 10, 3)  # of each shot; the gap is five windows long
    subjects: tuple[str, str, str, str] = (EMPTY, LEFT, EMPTY, RIGHT)

    @classmethod
    def for_seed(cls, seed: int, **changes: Any) -> "Story":
        """Consecutive seeds take the scenes in turn, and the two directions."""
        first, second = (RIGHT, LEFT) if seed % 2 else (LEFT, RIGHT)
        return replace(cls(world.SCENES[seed % len(world.SCENES)], subjects=(EMPTY, first, EMPTY, second)), **changes)

    @property
    def shots(self) -> list[slice]:
        """The latent frames of each shot."""
        bounds = accumulate((MINI.block * blocks for blocks in self.blocks), initial=0)
        return [slice(start, stop) for start, stop in pairwise(bounds)]

    @property
    def frames(self) -> int:
        return frames_in(self.shots[-1].stop)

    def prompts(self) -> tuple[Prompt, ...]:
        known = read_prompts(PROMPTS)
        return tuple(
            Prompt(known[prompt_text(self.scene, subject)][None], frames_in(shot.start) / MINI.fps, cut=shot.start > 0)
            for subject, shot in zip(self.subjects, self.shots, strict=True)
        )

    def request(self, seed: int, memory: MemorySettings) -> Request:
        return Request(self.prompts(), self.frames, *MINI.size, seed, MINI, memory)

    def judge(self, sightings: Sightings) -> Verdict:
        opening, first, gap, second = (sightings[shot] for shot in self.shots)
        distance = (first.colours.mean(0) - second.colours.mean(0)).norm(dim=1).max()
        return Verdict(first.look, second.look, opening.absent and gap.absent, float(distance))

    def film(self, models: Models, seed: int, memory: MemorySettings) -> Take:
        blocks: list[Block] = []
        result = generate(models, self.request(seed, memory), on_block=blocks.append)
        frames = torch.cat([block.frames for block in blocks if block.frames is not None])
        return Take(frames, result.trace, self.judge(Sightings.in_frames(frames)))
