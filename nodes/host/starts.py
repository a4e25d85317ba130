"""The host's IMAGE and VIDEO as frames that a video can start from."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...recap_core.job.build import Start
from ...recap_core.presets import Backbone
from ...recap_core.runs import Run
from ...recap_core.video.formats import to_bytes
from ...recap_core.video.reader import VideoReader
from .videos import read_video


@dataclass(frozen=True)
class VideoStart:
    """A VIDEO that waits for the sampler, which knows the frame rate."""

    video: Any
    begin: float = 0
    end: float | None = None


@dataclass(frozen=True)
class AsPlanned:
    """A run that is to be finished with its own prompts, seed, length and settings, whatever the sampler's are."""

    run: Run


HostStart = Start | VideoStart | AsPlanned


def start_for(start: HostStart | None, backbone: Backbone) -> Start | None:
    if isinstance(start, VideoStart):
        return at_rate(start.video, backbone).part(start.begin, start.end)
    return start.run if isinstance(start, AsPlanned) else start


def at_rate(video: Any, backbone: Backbone) -> VideoReader:
    reader = read_video(video)
    reader.fps = Fraction(backbone.fps)
    return reader


@dataclass(frozen=True)
class HostFrames:
    """An IMAGE batch as bytes, one frame at a time. An `alpha` of any size is stretched over them."""

    images: Tensor
    alpha: Tensor | None = None

    @classmethod
    def of(cls, images: Tensor, transparency: Tensor | None) -> "HostFrames":
        return cls(images, None if transparency is None else 1 - transparency)

    def __iter__(self) -> Iterator[np.ndarray]:
        for number, image in enumerate(self.images):
            if image.shape[2:] == (1,):  # grey
                image = image.expand(-1, -1, 3)
            if self.alpha is not None:
                alphas = self.alpha.reshape(-1, 1, 1, *self.alpha.shape[-2:])
                alpha = torch.nn.functional.interpolate(alphas[number % len(alphas)], image.shape[:2], mode="bilinear")
                image = torch.cat([image[..., :3], alpha[0, 0, :, :, None].to(image)], dim=-1)
            yield to_bytes(image.detach().float().cpu().numpy())
