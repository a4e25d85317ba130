"""What can be exported: a video file, or a run's latents."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import torch
from torch import Tensor

from ..video.reader import VideoReader


@dataclass(frozen=True)
class Footage:
    width: int
    height: int
    fps: Fraction
    frame_count: int
    frames: Callable[[], Iterable[Tensor]]  # each `[height, width, 3]`, of bytes or of floats in 0..1
    video: VideoReader | None = None  # the file, whose packets may be copied

    @classmethod
    def of_video(cls, video: VideoReader) -> "Footage":
        def frames() -> Iterator[Tensor]:
            return map(torch.from_numpy, video)

        return cls(video.width, video.height, video.fps, video.frame_count, frames, video)
