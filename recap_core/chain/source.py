"""What can be exported: a video file, or a run's latents."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice

import torch
from torch import Tensor

from ..errors import RecapError
from ..presets import HeliosBackbone
from ..runs import Run
from ..vae.stream import Decoder, DecoderStream
from ..video.reader import VideoReader


@dataclass(frozen=True)
class Source:
    width: int
    height: int
    fps: Fraction
    frame_count: int
    frames: Callable[[], Iterable[Tensor]]  # each `[height, width, 3]`, of bytes or of floats in 0..1
    video: VideoReader | None = None  # the file, whose packets may be copied

    @classmethod
    def of_video(cls, video: VideoReader) -> "Source":
        def frames() -> Iterator[Tensor]:
            return map(torch.from_numpy, video)

        return cls(video.width, video.height, video.fps, video.frame_count, frames, video)

    @classmethod
    def of_run(cls, run: Run, decoder: Decoder, load: Callable[[], None] = lambda: None) -> "Source":
        """Its finished part, unrounded. `load` puts the decoder on its device, and is called before each use."""
        backbone = run.video.backbone
        count = min(run.video.frames, backbone.frames_before(run.blocks))
        if count < 1:
            raise RecapError(f"{run.name} has no finished block yet. Continue it first.")

        def frames() -> Iterator[Tensor]:
            stream = None
            for kept in run.kept:
                for index, latents in enumerate(kept.read().latents.split(1, 1)):
                    load()
                    if stream is None or (index == 0 and isinstance(backbone, HeliosBackbone)):
                        stream = DecoderStream(decoder)
                    images = stream.floats(latents.to(next(decoder.parameters()))).cpu()
                    if not stream.finite:
                        raise RecapError("The VAE gave NaN or infinity. It overflowed or is damaged: use float32.")
                    yield from images

        return cls(*run.video.size, Fraction(backbone.fps), count, lambda: islice(frames(), count))
