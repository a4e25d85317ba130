"""Finding the ball in the miniature's videos, by colour alone: no scene is as vivid as a ring."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..geometry import FRAMES_PER_LATENT
from . import world

VIVID = 0.33  # distance from grey; a ring's is 0.55
RING_AREA = math.pi * (world.BALL_RADIUS**2 - world.CENTRE_RADIUS**2)
WHOLE = (0.65, 1.4)  # the vivid area of a ball that is present, in rings
TRACE = 0.08  # and the most in a latent frame that is empty
EDGE = 0.9  # colours are read this far from any outline


@dataclass(frozen=True)
class Look:
    """A ball's colours, as the nearest of `world.RINGS` and of `world.CENTRES`."""

    ring: str
    centre: str

    def __str__(self) -> str:
        return f"{self.ring} and {self.centre}"


@dataclass(frozen=True)
class Sightings:
    """What each latent frame shows. Slice it to ask about a part of the video."""

    areas: Tensor  # [latent frames]: the vivid area, in rings
    colours: Tensor  # [latent frames, 2, 3]: RGB of the ring and of the centre

    @classmethod
    def in_latents(cls, latents: Tensor) -> "Sightings":
        """From `[16, latent frames, 16, 16]` in the transformer's scale."""
        return cls._in_sketches(world.to_sketches(latents.float()))

    @classmethod
    def in_frames(cls, frames: Tensor) -> "Sightings":
        """From the `[n, H, W, 3]` bytes of a video, starting with its first frame."""
        last_of_each = frames[::FRAMES_PER_LATENT].movedim(-1, 1) / 255
        return cls._in_sketches(functional.adaptive_avg_pool2d(last_of_each, world.SKETCH))

    @classmethod
    def _in_sketches(cls, sketches: Tensor) -> "Sightings":
        vivid = (sketches - sketches.mean(1, keepdim=True)).norm(dim=1, keepdim=True) > VIVID
        along = world.pixel_centres()
        places = torch.cat([_mean(along, vivid), _mean(along[:, None], vivid)], dim=1)
        away = world.distances(places)
        ring = (away > world.CENTRE_RADIUS + EDGE) & (away < world.BALL_RADIUS - EDGE)
        centre = away < world.CENTRE_RADIUS - EDGE
        colours = torch.stack([_mean(sketches, ring), _mean(sketches, centre)], dim=1)
        return cls(vivid.sum((1, 2, 3)) / RING_AREA, colours)

    def __getitem__(self, part: slice) -> "Sightings":
        return Sightings(self.areas[part], self.colours[part])

    @property
    def present(self) -> bool:
        """Whether every latent frame shows a whole ball."""
        return bool(((self.areas > WHOLE[0]) & (self.areas < WHOLE[1])).all())

    @property
    def absent(self) -> bool:
        """Whether every latent frame is empty. A smear is neither present nor absent."""
        return bool((self.areas < TRACE).all())

    @property
    def look(self) -> Look | None:
        """The ball's usual colours, if it is present."""
        if not self.present:
            return None
        ring, centre = self.colours.mean(0)
        return Look(
            world.RINGS[(world.RING_COLOURS - ring).norm(dim=1).argmin()],
            world.CENTRES[(world.CENTRE_COLOURS - centre).norm(dim=1).argmin()],
        )


def _mean(values: Tensor, where: Tensor) -> Tensor:
    return (values * where).sum((-2, -1)) / where.sum((-2, -1)).clamp_min(1)
