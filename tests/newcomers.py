"""Drawn scenes in which a newcomer appears, with the patches that it covers."""

import numpy as np
import torch
from torch.nn import functional

from recap_core.memory.bank import Bank

ARRIVALS = ("enters", "emerges", "fades in")
CAMERAS = ("still", "pans", "zooms")
LIGHTS = ("steady", "flickers", "drifts")


def scene(arrival, camera="still", light="steady", seed=0, size=(240, 416), latent_frames=18):
    """A frame for each latent frame as `[n, H, W, 3]` bytes, and the share of each patch that the newcomer covers."""
    draw, noise, (height, width) = np.random.default_rng(seed), torch.Generator().manual_seed(seed), size
    y, x = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width) * width / height, indexing="ij")
    world, wall, coat = _landscape(draw), _texture(draw, (0.5, 0.42, 0.35), 0.1), _coat(draw)
    frames, cover = [], []
    for index in range(latent_frames):
        time = index / (latent_frames - 1)
        zoom = 1 - 0.3 * time * (camera == "zooms")
        u, v = zoom * x + 1.1 * time * (camera == "pans"), zoom * y + 0.03 * np.sin(9 * time) * (camera != "still")
        image, hidden = _sample(world, u / 3, v / 3), (u + 0.2).abs() < 0.45
        image = torch.where(hidden, _sample(wall, u, v / 1.2), image)

        place = {"enters": 3.4 - 2.3 * time, "emerges": -0.2 + 1.4 * time}.get(arrival, 0.8 + 0.2 * time)
        place -= 1.1 * (1 - time) * (arrival == "enters")
        a, b = (u - place - 0.6 * time * (camera == "pans")) / 0.38, (v - 0.15 - 0.03 * np.sin(14 * time)) / 0.68
        shown = (a * a + b * b < 1) & ~hidden & (arrival is not None)
        opacity = shown * (min(1.0, 1.5 * time) if arrival == "fades in" else 1.0)
        image = image.lerp(_sample(coat, 0.8 * a + 0.2 * np.sin(5 * time), b), opacity)

        if light == "flickers":
            image = image * draw.uniform(0.8, 1.2) * torch.tensor(draw.uniform(0.97, 1.03, (3, 1, 1))).float()
        if light == "drifts":  # warmer, more vivid and harder, as a long generated video becomes
            image = image.lerp(image.mean(0), -0.4 * time).clamp(0, 1) ** (1 + 0.2 * time)
            image = image + time * torch.tensor([0.1, 0.02, -0.06])[:, None, None]
        image = image + 0.01 * torch.randn(image.shape, generator=noise)
        frames.append((255 * image.clamp(0, 1)).round().byte().movedim(0, -1))
        cover.append(functional.avg_pool2d((opacity > 0).float()[None], 16)[0])
    return torch.stack(frames), torch.stack(cover)


def scores_of(scorer, frames):
    """Block by block, with each frame standing for the four of its latent frame."""
    return torch.cat([scorer(block) for block in blocks_of(frames)])


def blocks_of(frames):
    return [block.repeat_interleave(4, dim=0)[0 if index else 3 :] for index, block in enumerate(frames.split(3))]


def on_newcomer(scores, cover, best=130):
    """How many of the best patches are at least a quarter newcomer."""
    bank = Bank(best)
    bank.offer(scores, 0)
    return int((cover.flatten()[bank.patches] >= 0.25).sum())


def _texture(draw, colour, contrast):
    layers = (torch.tensor(draw.normal(size=(1, 4, side, side))).float() for side in (8, 24, 64, 160))
    grain = sum(functional.interpolate(layer, size=(512, 512), mode="bilinear")[0] for layer in layers) / 2
    return torch.tensor(colour)[:, None, None] + contrast * (grain[:1] + 0.3 * grain[1:])


def _landscape(draw):
    """Sky, a hedge and grass, strewn with pale and dark stones whose edges are sharper than the newcomer's."""
    y = torch.linspace(-3, 3, 512)[:, None] + _texture(draw, (0, 0, 0), 0.1)[0]
    ground = torch.where(y < 0, _texture(draw, (0.2, 0.33, 0.18), 0.1), _texture(draw, (0.42, 0.55, 0.25), 0.08))
    world = torch.where(y < -0.45, _texture(draw, (0.65, 0.78, 0.92), 0.05), ground)
    for top, left, tall, wide in draw.integers((250, 0, 3, 3), (340, 500, 12, 12), (90, 4)):
        world[:, top : top + tall, left : left + wide] = draw.choice((0.12, 0.85))
    return world


def _coat(draw):
    """A face, a coat and trousers, in colours that are not loud."""
    y = torch.linspace(-1, 1, 512)[:, None]
    upper, lower = draw.permutation([(0.6, 0.25, 0.22), (0.22, 0.28, 0.55), (0.5, 0.3, 0.5), (0.75, 0.6, 0.25)])[:2]
    clothes = torch.where(y < 0.3, _texture(draw, upper.tolist(), 0.06), _texture(draw, lower.tolist(), 0.06))
    return torch.where(y < -0.55, _texture(draw, (0.82, 0.62, 0.5), 0.05), clothes)


def _sample(image, x, y):
    grid = torch.stack([x, y], dim=-1)[None]
    return functional.grid_sample(image[None], grid, padding_mode="reflection", align_corners=False)[0]
