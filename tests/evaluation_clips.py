"""Clips whose drift and motion are known, because they are drawn, and a small model to measure them with."""

import cv2
import numpy as np
import pytest
import torch

from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter

WIDTH, HEIGHT, SIDE = 160, 120, 40


def texture(width, height, seed=0):
    """Detail at two scales, as in a photograph."""
    random = np.random.default_rng(seed)
    layers = (random.uniform(0, 120, (height // size + 2, width // size + 2, 3)) for size in (5, 20))
    return sum(cv2.resize(layer, (width, height)) for layer in layers).astype(np.uint8)


def scene(length, pan=0, walk=None):
    """The camera moves `pan` pixels a frame, and a square of `SIDE` moves `walk` across the frame."""
    ground, square = texture(WIDTH + pan * length, HEIGHT), texture(SIDE, SIDE, seed=1)
    clip = np.stack([ground[:, pan * n : pan * n + WIDTH] for n in range(length)])
    if walk is not None:
        for n, frame in enumerate(clip):
            frame[40 : 40 + SIDE, 10 + walk * n : 10 + walk * n + SIDE] = square
    return clip


def save(path, frames, fps=16):
    """Lossless, but for the conversion to YUV."""
    with VideoWriter(path, frames.shape[2], frames.shape[1], fps, crf=0, overwrite=True) as writer:
        writer.write(frames)
    return VideoReader(path)


def save_dino(folder, kind="dinov2", seed=0, **changes):
    """A tiny model with random weights."""
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 56, "patch_size": 14}
    config = transformers.AutoConfig.for_model(kind, **sizes | changes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder
