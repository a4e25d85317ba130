"""Images and clips of any size as the latents that a video starts from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, repeat

import numpy as np
import torch
from torch import Tensor

from .errors import RecapError
from .geometry import FRAMES_PER_LATENT, frames_in, latent_frame_of
from .request import Prompt, Request
from .request.inputs import Source
from .spec.video import VideoSpec
from .vae.carry import Carry
from .vae.tiny import MARK
from .vae.wan import WanEncoder, build_wan_half
from .video.reader import VideoReader
from .video.stills import Frames, cover, opaque


def build_encoder(
    weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype, name: str = "The VAE"
) -> WanEncoder:
    if MARK in weights:
        raise RecapError(f"{name} is the tiny decoder. To start from or pin images, use the Wan VAE or LightVAE.")
    return build_wan_half(WanEncoder, weights, device, dtype, name)


def count_frames(frames: Frames) -> int:
    if isinstance(frames, Iterator):
        raise RecapError("The frames to start from are read twice. Pass a list or a VideoReader, not an iterator.")
    count = frames.frame_count if isinstance(frames, VideoReader) else sum(1 for _ in frames)
    if not count:
        raise RecapError("There are no frames to start from.")
    return count


def count_start(video: VideoSpec, frames: Frames) -> int:
    """How many frames there are. Refuses none, and more than the video is long."""
    if (count := count_frames(frames)) > video.frames:
        raise RecapError(
            f"The start lasts {count / video.backbone.fps:.4g} s, which is longer than the {video.seconds:g} s "
            "asked for. The length is the total, the start included."
        )
    return count


def start_from(
    request: Request, frames: Frames, encoder: WanEncoder, on_frame: Callable[[], None] = lambda: None
) -> Request:
    """The request, starting with these frames. Raise from `on_frame` to cancel.

    The model takes whole blocks, and must go on from the last frame. So a clip loses up to a block
    at its beginning, and anything shorter than a block is held still until it fills one.
    A backbone that holds an image inside its first block takes a lone frame as it is.
    """
    block, count = request.backbone.block, count_start(request.video, frames)
    alone = count == 1 and request.backbone.holds_image
    wanted = 1 if alone else frames_in(max(1, latent_frame_of(count) // block) * block)
    kept = islice(frames, max(0, count - wanted), None)
    fitted = (cover(opaque(frame), request.width, request.height) for frame in kept)
    held = repeat(next(fitted), 1 + max(0, wanted - count))
    return replace(request, given=encode(encoder, chain(held, fitted), latent_frame_of(wanted - 1) + 1, on_frame))


def encode_opening(
    video: VideoSpec, prompt: Prompt, encoder: WanEncoder, on_frame: Callable[[], None] = lambda: None
) -> Prompt:
    """The prompt with its image as the latents that open its shot. An image is always a cut.

    It is held still for a block, like a start. A video's first latent frame is of another kind, and is left out.
    """
    assert prompt.image is not None
    still, count = cover(opaque(prompt.image), *video.size), 1 if video.backbone.holds_image else video.backbone.block
    latents = encode(encoder, repeat(still), 1 + count, on_frame)[:, 1:].clone()
    return replace(prompt, image=None, opening=latents, cut=prompt.cut or not prompt.scene)


@torch.inference_mode()
def encode(
    encoder: WanEncoder, frames: Iterator[np.ndarray], count: int, on_frame: Callable[[], None] = lambda: None
) -> Tensor:
    """RGB frames as `[channels, count, h, w]` latents in the transformer's scale, a latent frame at a time."""
    device, carry, latents = encoder.conv1.weight.device, Carry(), torch.empty(0)
    for number in range(count):
        on_frame()
        batch = torch.from_numpy(np.stack(list(islice(frames, FRAMES_PER_LATENT if number else 1))))
        latent = encoder(batch.to(device)[None] / 127.5 - 1, carry)[0, :, 0]
        latents = latents if number else torch.empty(len(latent), count, *latent.shape[1:])
        latents[:, number] = latent
    return latents


def encode_source(
    video: VideoSpec, frames: Frames, strength: float, encoder: WanEncoder, on_frame: Callable[[], None] = lambda: None
) -> Source:
    """Footage for a video to follow, as far as the video goes. Its last frame is held until it fills a block."""
    backbone = video.backbone
    blocks = min(video.blocks, backbone.blocks_for(count_frames(frames)))
    fitted = (cover(opaque(frame), *video.size) for frame in frames)
    return Source(encode(encoder, _held(fitted), blocks * backbone.block, on_frame), strength)


def _held(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    for frame in frames:
        yield frame
    yield from repeat(frame)
