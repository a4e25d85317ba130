"""Training examples: a window of six latent frames (sink, two prior ones, block) and what is in it."""

import random
from collections import deque
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor

from recap_core.mini import world

from .student import GRID

Layout = Literal["first", "cut", "full"]  # what a block sees: nothing, the sink, or sink and prior latent frames


@dataclass
class Example:
    """It stays in the batch from one denoising step to the next, so each starts from the last one's guess."""

    scene: int
    ring: int
    centre: int
    side: int  # an index into `SUBJECTS`
    in_sink: bool
    in_prior: bool
    in_block: bool
    time: int  # the ball's, at the block's first latent frame
    sink_time: int
    sink_size: float
    own_sink: Tensor | None = None  # the model's own output, to use in place of a drawn latent frame
    own_prior: Tensor | None = None
    step: int = 0
    guess: Tensor = field(default_factory=lambda: torch.zeros(16, 3, *GRID.latent_size))

    @property
    def known(self) -> bool:
        """Whether the window shows the ball's colours."""
        return self.in_sink or self.in_prior


def chance(probability: float) -> bool:
    return random.random() < probability


class Examples:
    """Draws examples, and works the model's better results into later ones so that errors do not build up."""

    def __init__(self) -> None:
        self._balls: deque[Example] = deque(maxlen=200)
        self._empties: list[deque[Tensor]] = [deque(maxlen=8) for _ in world.SCENES]

    def draw(self, layout: Layout) -> Example:
        side, in_prior = random.choice((1, 2)), layout == "full" and chance(0.8)
        example = Example(
            scene=random.randrange(len(world.SCENES)),
            ring=random.randrange(len(world.RINGS)),
            centre=random.randrange(len(world.CENTRES)),
            side=side,
            in_sink=chance({"first": 0, "cut": 0.5, "full": 0.35}[layout]),
            in_prior=in_prior,
            in_block=chance(0.4 if layout == "first" else 0.8),
            time=random.randrange(0, world.LAP, 3) if in_prior else world.LAP // 2 * (side == 1),
            sink_time=random.randrange(world.LAP),
            sink_size=1.0 if chance(0.5) else random.uniform(0.8, 1.8),
        )
        if self._balls and example.known and chance(0.4):
            own = random.choice(self._balls)
            example.scene, example.ring, example.centre = own.scene, own.ring, own.centre
            if in_prior:
                example.own_prior, example.time = own.guess[:, 1:], own.time + 3
            else:
                example.own_sink = random.choice(own.guess.split(1, dim=1))
        if not example.in_sink and self._empties[example.scene] and chance(0.5):
            example.own_sink = random.choice(self._empties[example.scene])
        return example

    def keep(self, finished: Example, layout: Layout, error: float) -> None:
        if finished.in_block and error < 0.2:
            self._balls.append(finished)
        if not finished.in_block and layout == "first" and error < 0.05:
            self._empties[finished.scene].append(finished.guess[:, :1])


class Batch:
    """Examples side by side. Any field of theirs is a tensor here: `batch["scene"]`."""

    def __init__(self, examples: list[Example]) -> None:
        self.examples = examples
        self.block_places = world.orbit(self["time"][:, None] + torch.arange(3))

    def __getitem__(self, name: str) -> Tensor:
        return torch.tensor([getattr(example, name) for example in self.examples])

    def __len__(self) -> int:
        return len(self.examples)

    def draw(self, places: Tensor, colours: Tensor, sizes: Tensor) -> Tensor:
        """Latents with a ball at `[batch, latent frames, 2]` places, in one pair of colours and one size each."""
        scenery = world.scenery(world.SCENE_COLOURS[self["scene"], None])
        return world.to_latents(world.paint(scenery, places, colours[:, None], sizes[:, None].float()))

    def block(self, colours: Tensor) -> Tensor:
        return self.draw(self.block_places, colours, self["in_block"])

    def sink(self, colours: Tensor, later: int = 0) -> Tensor:
        radii = world.ORBIT_RADIUS + 0.5 * torch.randn(len(self), 1) * (later == 0)
        places = world.orbit(self["sink_time"][:, None] + later, radii)
        return self.draw(places, colours, self["in_sink"] * self["sink_size"])

    def context(self, colours: Tensor) -> Tensor:
        """The sink and the prior latent frames, a little spoiled."""
        places = world.orbit(self["time"][:, None] + torch.arange(-2, 0))
        latents = torch.cat([self.sink(colours), self.draw(places, colours, self["in_prior"])], dim=2)
        for example, own in zip(self.examples, latents, strict=True):
            if example.own_sink is not None:
                own[:, :1] = example.own_sink
            if example.own_prior is not None:
                own[:, 1:] = example.own_prior
        each = (len(self), 1, 1, 1, 1)
        return latents * (1 + 0.04 * torch.randn(each)) + 0.2 * torch.rand(each) * torch.randn(latents.shape)

    def ball_sums(self, sketches: Tensor) -> tuple[Tensor, Tensor]:
        """The `[batch, 3]` colour summed over where the block's ring belongs, and over its centre."""
        away = world.distances(self.block_places)
        centre = away < world.CENTRE_RADIUS
        ring = (away < world.BALL_RADIUS) & ~centre
        return (sketches * ring).sum((1, 3, 4)), (sketches * centre).sum((1, 3, 4))
