"""Sources that a model makes: a run's decoded latents, and an upscaled or interpolated video."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ..errors import RecapError
from ..runs import Run
from ..vae.stream import Decoder, DecoderStream
from ..video.formats import check_numbers
from .rates import Interpolator, retimed
from .source import Result, Source
from .upscale import Upscaler, resized, upscaled


def decoded(run: Run, decoder: Decoder, load: Callable[[], None] = lambda: None) -> Source:
    """Its finished part, unrounded. `load` puts the decoder on its device, and is called before each use."""
    backbone = run.video.backbone
    count = min(run.video.frames, backbone.frames_before(run.blocks))
    if count < 1:
        raise RecapError(f"{run.name} has no finished block yet. Continue it first.")

    @torch.no_grad()
    def frames() -> Iterator[np.ndarray]:
        stream = None
        for kept in run.kept:
            for index, latents in enumerate(kept.read().latents.split(1, 1)):
                load()
                if stream is None or (index == 0 and backbone.decodes_blocks_apart):
                    stream = DecoderStream(decoder)
                images = stream.floats(latents.to(next(decoder.parameters()))).cpu()
                if not stream.finite:
                    raise RecapError("The VAE gave NaN or infinity. It overflowed or is damaged: use float32.")
                yield from images.numpy()

    return Source(*run.video.size, Fraction(backbone.fps), count, lambda: islice(frames(), count))


def enhanced(source: Source, result: Result, upscaler: Upscaler | None, interpolator: Interpolator | None) -> Source:
    """Upscaling comes first, so that the costlier model sees each original frame once and no others.

    A new rate needs an `interpolator`. A source that needs no model is given back.
    """
    if upscaler is None and result.fps == source.fps:
        return source

    @torch.no_grad()
    def frames() -> Iterator[np.ndarray]:
        images: Iterable[Tensor] = map(torch.from_numpy, source.frames())
        if upscaler:
            images = _checked(upscaled(map(_floats, images), upscaler))
        images = (resized(image, result.width, result.height) for image in images)
        if result.fps != source.fps:
            assert interpolator is not None
            images = retimed(map(_floats, images), source.fps / result.fps, result.frame_count, interpolator)
        yield from map(Tensor.numpy, images)

    return Source(result.width, result.height, result.fps, result.frame_count, frames)


def _checked(frames: Iterable[Tensor]) -> Iterator[Tensor]:
    for frame in map(Tensor.float, frames):
        check_numbers(frame.numpy())
        yield frame


def _floats(frame: Tensor) -> Tensor:
    return frame if frame.is_floating_point() else frame / 255
