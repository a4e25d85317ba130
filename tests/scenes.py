"""Synthetic clips in which the first appearance of every pixel is known."""

import numpy as np
import torch
from torch.nn.functional import interpolate

WIDTH, HEIGHT = 384, 256


def texture(seed, height, width):
    generator = torch.Generator().manual_seed(seed)
    octaves = (torch.randn(1, 3, height // cell + 2, width // cell + 2, generator=generator) for cell in (6, 16, 48))
    mixed = sum(interpolate(octave, (height, width), mode="bicubic") for octave in octaves)
    return (255 * (0.6 * mixed[0].movedim(0, -1)).sigmoid()).byte().numpy()


def film(count, pan=0, subject_at=None, speed=0, seed=0):
    """The frames, and `[latent frames, rows, cols]`: whether a patch shows surface first seen there.

    The camera pans right by `pan` pixels a frame; a square starts at x = `subject_at` and moves at `speed`.
    """
    world, square = texture(seed, HEIGHT, WIDTH + pan * count), texture(seed + 1, 96, 96)
    colours = np.concatenate([world.reshape(-1, 3), square.reshape(-1, 3)])
    world_ids = np.arange(world.size // 3).reshape(world.shape[:2])
    square_ids = world_ids.size + np.arange(96 * 96).reshape(96, 96)
    first_seen, clip, new = np.full(len(colours), count), [], []
    for number in range(count):
        ids = world_ids[:, pan * number : pan * number + WIDTH].copy()
        if subject_at is not None:
            columns = np.arange(96) + subject_at + speed * number
            inside = (columns >= 0) & (columns < WIDTH)
            ids[80:176, columns[inside]] = square_ids[:, inside]
        first_seen[ids] = np.minimum(first_seen[ids], number)
        clip.append(colours[ids])
        if number % 4 == 0:
            fresh = first_seen[ids] > max(0, number - 4)
            new.append(fresh.reshape(HEIGHT // 16, 16, WIDTH // 16, 16).any(axis=(1, 3)))
    return clip, torch.from_numpy(np.stack(new))
