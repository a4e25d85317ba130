"""All that the miniature was ever shown: a two-coloured ball that circles in front of a plain scene.

Images here are `[..., 3, side, side]` in 0..1. Lengths are in pixels of a *sketch*, the 32 x 32 image
that a latent frame holds; a frame is four times as wide.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

SKETCH = 32
SIDE = 128

SCENES = ("meadow", "desert", "night")
SUBJECTS = ("empty", "ball on the left", "ball on the right")  # where it starts, if it was not just seen
RINGS = ("red", "yellow", "green", "cyan", "blue", "magenta")
CENTRES = ("black", "white")

GREY = 0.55
RING_COLOURS = GREY + 0.45 * (math.pi / 3 * (torch.arange(6)[:, None] - 2 * torch.arange(3))).cos()
CENTRE_COLOURS = torch.tensor([[0.1] * 3, [1.0] * 3])
SCENE_COLOURS = torch.tensor(  # zenith, horizon, ground
    [
        [[0.42, 0.50, 0.62], [0.66, 0.68, 0.70], [0.26, 0.36, 0.24]],
        [[0.58, 0.48, 0.46], [0.72, 0.66, 0.58], [0.40, 0.32, 0.22]],
        [[0.14, 0.14, 0.22], [0.34, 0.33, 0.40], [0.18, 0.20, 0.20]],
    ]
)
HORIZON = 24
BALL_RADIUS, CENTRE_RADIUS, ORBIT_RADIUS = 7.5, 4.0, 7.0
LAP = 18  # latent frames
CONTRAST = 6.0  # brings a sketch's values to the scale of the noise


def pixel_centres(side: int = SKETCH) -> Tensor:
    return (torch.arange(side) + 0.5) * SKETCH / side


def scenery(colours: Tensor, side: int = SKETCH) -> Tensor:
    """Empty scenes, from `[..., 3, 3]` colours like those of `SCENE_COLOURS`."""
    zenith, horizon, ground = colours[..., None, None].unbind(-4)
    x = pixel_centres(side)
    y = x[:, None]
    return torch.where(y < HORIZON, zenith.lerp(horizon, y / HORIZON), ground) + 0.16 * (x / SKETCH - 0.5)


def orbit(times: Tensor, radius: Tensor | float = ORBIT_RADIUS) -> Tensor:
    """The ball's `[..., 2]` x and y, that many latent frames after it was rightmost."""
    angles = 2 * math.pi / LAP * times
    return SKETCH / 2 + torch.stack([radius * angles.cos(), radius * angles.sin()], dim=-1)


def distances(places: Tensor, side: int = SKETCH) -> Tensor:
    """`[..., 1, side, side]`: how far each pixel is from `[..., 2]` places."""
    x, y = places[..., None, None, None].unbind(-4)
    return torch.hypot(pixel_centres(side) - x, pixel_centres(side)[:, None] - y)


def ball_colours(ring: Tensor, centre: Tensor) -> Tensor:
    """`[..., 2, 3]`, from indices into `RINGS` and `CENTRES`."""
    return torch.stack([RING_COLOURS[ring], CENTRE_COLOURS[centre]], dim=-2)


def paint(images: Tensor, places: Tensor, colours: Tensor, sizes: Tensor) -> Tensor:
    """Add a ball to each image. Its usual size is 1, and a size of 0 leaves it out."""
    side = images.shape[-1]
    sizes = sizes[..., None, None, None]
    away = distances(places, side)
    for radius, colour in zip((BALL_RADIUS, CENTRE_RADIUS), colours[..., None, None].unbind(-4), strict=True):
        cover = ((radius * sizes - away) * side / SKETCH + 0.5).clamp(0, 1) * (sizes > 0)
        images = images + cover * (colour - images)
    return images


def to_latents(sketches: Tensor) -> Tensor:
    """`[..., latent frames, 3, 32, 32]` to `[..., 16, latent frames, 16, 16]`: 12 channels of colour and 4 of place."""
    colour = functional.pixel_unshuffle((sketches - 0.5) * CONTRAST, 2)
    x = (2 * pixel_centres(SKETCH // 2) / SKETCH - 1).expand(SKETCH // 2, -1)
    place = torch.stack([2.5 * x, 2.5 * x.T, 1.5 * (math.pi * x).cos(), 1.5 * (math.pi * x.T).cos()])
    return torch.cat([colour, place.expand(*colour.shape[:-3], -1, -1, -1)], dim=-3).transpose(-3, -4)


def to_sketches(latents: Tensor) -> Tensor:
    """What latents in the transformer's scale show, with no need of the VAE."""
    return functional.pixel_shuffle(latents.transpose(-3, -4)[..., :12, :, :], 2) / CONTRAST + 0.5
