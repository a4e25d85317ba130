"""Images and clips of any size as the latents that a video starts from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, repeat

import numpy as np
import torch
from torch import Tensor

from .errors import RecapError
from .geometry import FRAMES_PER_LATENT, frames_in, latent_frame_of
from .request import Request
from .spec.video import VideoSpec
from .vae.layers import Carry
from .vae.tiny import MARK
from .vae.wan import WanEncoder, build_wan_half
from .video.reader import VideoReader
from .video.stills import Frames, cover, opaque


def build_encoder(
    weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype, name: str = "The VAE"
) -> WanEncoder:
    if MARK in weights:
        raise RecapError(f"{name} is the tiny decoder. To start from or pin images, use wan_2.1_vae.safetensors.")
    return build_wan_half(WanEncoder, weights, device, dtype, name)


def count_start(video: VideoSpec, frames: Frames) -> int:
    """How many frames there are. Refuses none, and more than the video is long."""
    if isinstance(frames, Iterator):
        raise RecapError("The frames to start from are read twice. Pass a list or a VideoReader, not an iterator.")
    count = frames.frame_count if isinstance(frames, VideoReader) else sum(1 for _ in frames)
    if not count:
        raise RecapError("There are no frames to start from.")
    if count > video.frames:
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
    """
    block, count = request.backbone.block, count_start(request.video, frames)
    wanted = frames_in(max(1, latent_frame_of(count) // block) * block)
    kept = islice(frames, max(0, count - wanted), None)
    fitted = (cover(opaque(frame), request.width, request.height) for frame in kept)
    held = repeat(next(fitted), 1 + max(0, wanted - count))
    return replace(request, given=encode(encoder, chain(held, fitted), on_frame))


@torch.inference_mode()
def encode(encoder: WanEncoder, frames: Iterator[np.ndarray], on_frame: Callable[[], None] = lambda: None) -> Tensor:
    """`4n + 1` RGB frames as `[channels, n + 1, h, w]` latents in the transformer's scale, a latent frame at a time."""
    device, carry = encoder.conv1.weight.device, Carry()
    latents: list[Tensor] = []
    while batch := list(islice(frames, FRAMES_PER_LATENT if latents else 1)):
        on_frame()
        latents.append(encoder(torch.from_numpy(np.stack(batch)).to(device)[None] / 127.5 - 1, carry)[0].cpu())
    return torch.cat(latents, dim=1)
