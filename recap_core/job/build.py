"""The one way from a video's spec, prompts, start and pins to a `Request`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..errors import RecapError
from ..pins import pin_picture
from ..presets import HeliosBackbone
from ..request import Pin, Prompt, Request, check_given, check_pins
from ..runs import Run, with_pins
from ..spec.video import Timed, VideoSpec
from ..start import count_start, start_from
from ..vae.wan import WanEncoder
from ..video.stills import Frames

OpenEncoder = Callable[[], AbstractContextManager[WanEncoder]]

Start = Frames | Tensor | Run
"""What a video goes on from: frames at the backbone's rate, latents in the transformer's scale, or an earlier run."""


@dataclass(frozen=True)
class Reference:
    """An image to pin. It waits for the video's size and VAE."""

    image: np.ndarray  # RGBA bytes; what is opaque is pinned
    embeds: Tensor | None = None  # what it shows; None: the video's first prompt


def check_direction(
    video: VideoSpec, prompts: Sequence[Timed], start: Start | None = None, pins: Sequence[Pin | Reference] = ()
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
    open_encoder: OpenEncoder | None = None,
    on_frame: Callable[[], None] = lambda: None,
) -> Request:
    """A run's own prompts serve if there are no others. The encoder is opened only for frames and references.

    Raise from `on_frame` to cancel while those are encoded.
    """
    check_direction(video, prompts, start, pins)
    frames = None
    if isinstance(start, Run):
        request = start.continued(video, tuple(prompts), negative)
    elif isinstance(start, Tensor):
        request = Request.of(video, tuple(prompts), given=start, negative=negative)
    else:
        request, frames = Request.of(video, tuple(prompts), negative=negative), start
    if frames is None and not any(isinstance(pin, Reference) for pin in pins):
        return with_pins(request, [pin for pin in pins if isinstance(pin, Pin)])
    if open_encoder is None:
        raise RecapError("Starting from frames, or pinning an image, needs a VAE.")
    with open_encoder() as encoder:
        if frames is not None:
            request = start_from(request, frames, encoder, on_frame)
        encoded = [
            pin if isinstance(pin, Pin) else pin_picture(request, pin.image, encoder, pin.embeds, on_frame)
            for pin in pins
        ]
    return with_pins(request, encoded)
