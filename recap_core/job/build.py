"""The one way from a video's spec, prompts, start and pins to a `Request`."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from torch import Tensor

from ..errors import RecapError, check_range
from ..pins import pin_picture
from ..presets import HeliosBackbone
from ..request import Prompt, Request
from ..request.inputs import Pin, check_given, check_pins
from ..runs import Run, with_pins
from ..spec.video import Timed, VideoSpec, seconds_for
from ..start import count_start, encode_opening, encode_source, start_from
from ..vae.stream import check_vae
from ..vae.wan import WanEncoder
from ..video.reader import VideoReader
from ..video.stills import Frames

OpenEncoder = Callable[[], AbstractContextManager[WanEncoder]]

Start = Frames | Tensor | Run
"""What a video goes on from: frames at the backbone's rate, latents in the transformer's scale, or an earlier run."""


@dataclass(frozen=True)
class Reference:
    """An image to pin. It waits for the video's size and VAE."""

    image: np.ndarray  # RGBA bytes; what is opaque is pinned
    embeds: Tensor | None = None  # what it shows; None: the prompt in force as it starts
    seconds: float = 0.0  # when it starts


@dataclass(frozen=True)
class Restyle:
    """Footage to follow, at the backbone's rate. It waits for the video's size and VAE."""

    frames: Frames
    strength: float = 0.75  # the share of the backbone's steps to take; 1 ignores the footage

    def __post_init__(self) -> None:
        check_range("The strength", self.strength, 0, 1)


def shaped_by(video: VideoSpec, start: Start | None, source: VideoReader | None) -> VideoSpec:
    """The length and size that a video has unless it is told otherwise: a run's, a source's, or its start latents'."""
    backbone = video.backbone
    if isinstance(start, Run):
        return start.video
    if source:
        step, area = backbone.side_step, math.prod(backbone.size)
        scale = min(1, (area / (source.width * source.height)) ** 0.5) / step  # no larger than it was trained at
        width, height = (max(1, round(side * scale)) * step for side in (source.width, source.height))
        video = replace(video, seconds=seconds_for(source.frame_count, backbone), width=width, height=height)
    if isinstance(start, Tensor):
        width, height = backbone.size_of(start.shape)
        video = replace(video, width=width, height=height)
    return video


def check_direction(
    video: VideoSpec,
    prompts: Sequence[Timed],
    start: Start | None = None,
    pins: Sequence[Pin | Reference] = (),
    source: Restyle | None = None,
) -> None:
    """Refuse all that can be without a model. The prompts need not be encoded yet."""
    if isinstance(start, Run):
        start.check_fits(video)
    elif start is not None and isinstance(video.backbone, HeliosBackbone):
        raise RecapError("A start from frames or latents does not apply to Helios, which goes on only from a run.")
    elif isinstance(start, Tensor):
        check_given(video, start)
    elif start is not None:
        count_start(video, start)
    if source and isinstance(video.backbone, HeliosBackbone):
        raise RecapError("Video to video does not apply to Helios.")
    if source and source.strength < 1 and len(video.backbone.sigmas) == 1:
        raise RecapError(
            f"{video.backbone.name} makes a block from noise alone in one step, so it cannot follow a source. "
            "Use a backbone with more steps."
        )
    if not prompts and not isinstance(start, Run):
        raise RecapError("There is no prompt. Only a run that is continued brings its own.")
    if prompts:
        video.schedule(prompts, begun=start.blocks if isinstance(start, Run) else 0)
    if pins:
        check_pins(video, tuple(pin for pin in pins if isinstance(pin, Pin)))


def build_request(
    video: VideoSpec,
    prompts: Sequence[Prompt],
    start: Start | None = None,
    pins: Sequence[Pin | Reference] = (),
    *,
    negative: Tensor | None = None,
    source: Restyle | None = None,
    open_encoder: OpenEncoder | None = None,
    on_frame: Callable[[], None] = lambda: None,
) -> Request:
    """A run's own prompts serve if there are no others. The encoder is opened only for what it must encode.

    Raise from `on_frame` to cancel while those are encoded.
    """
    check_direction(video, prompts, start, pins, source)
    with ExitStack() as stack:

        @cache
        def encoder() -> WanEncoder:
            if open_encoder is None:
                raise RecapError("Starting from frames, following a source, or using an image needs a VAE.")
            check_vae(opened := stack.enter_context(open_encoder()), video.backbone)
            return opened

        ready = tuple(p if p.image is None else encode_opening(video, p, encoder(), on_frame) for p in prompts)
        if isinstance(start, Run):
            request = start.continued(video, ready, negative)
        else:
            request = Request.of(video, ready, given=start if isinstance(start, Tensor) else None, negative=negative)
        if not isinstance(start, Run | Tensor | None):
            request = start_from(request, start, encoder(), on_frame)
        if source and source.strength < 1:
            request = replace(request, source=encode_source(video, source.frames, source.strength, encoder(), on_frame))
        elif source:  # a run's own is ignored too
            request = replace(request, source=None)
        encoded = [
            replace(pin_picture(request, pin.image, encoder(), pin.embeds, on_frame), seconds=pin.seconds)
            if isinstance(pin, Reference)
            else pin
            for pin in pins
        ]
    return with_pins(request, encoded)
