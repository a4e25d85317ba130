"""Starting a video from an image, a clip or latents."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from comfy_api.latest import io
from torch import Tensor

from ..recap_core.chain.images import check_numbers
from ..recap_core.geometry import FPS
from ..recap_core.latents import from_host_latent
from ..recap_core.request import Prompt, Request
from ..recap_core.runs import Run
from ..recap_core.start import start_from
from ..recap_core.video.stills import Frames
from .host.models import host_encoder
from .host.progress import check_cancelled
from .host.videos import read_video
from .sockets import CATEGORY

StartSocket = io.Custom("RECAP_START")


@dataclass(frozen=True)
class Start:
    """One of these at most. Frames wait for the sampler, which knows the size, the block and the VAE."""

    frames: Frames | None = None
    video: Any = None  # kept as it came, because its file may last only as long as it does
    latents: Tensor | None = None
    run: Run | None = None

    def request(self, vae: Any, prompts: tuple[Prompt, ...], **fields: Any) -> Request:
        if self.run:
            return self.run.resume(prompts, **fields)
        request = Request(prompts, given=self.latents, **fields)
        frames = self.frames
        if self.video is not None:
            frames = reader = read_video(self.video)
            reader.fps = Fraction(FPS)
        if frames is None:
            return request
        with host_encoder(vae, request) as encoder:
            return start_from(request, frames, encoder, check_cancelled)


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
            check_numbers(image)
            if image.shape[2:] == (1,):  # grey
                image = image.expand(-1, -1, 3)
            if self.alpha is not None:
                alphas = self.alpha.reshape(-1, 1, 1, *self.alpha.shape[-2:])
                alpha = torch.nn.functional.interpolate(alphas[number % len(alphas)], image.shape[:2], mode="bilinear")
                image = torch.cat([image[..., :3], alpha[0, 0, :, :, None].to(image)], dim=-1)
            yield image.mul(255).round().clamp(0, 255).byte().cpu().numpy()


def _schema(kind: str, description: str, *inputs: io.Input) -> io.Schema:
    return io.Schema(
        node_id=f"RecapStartFrom{kind}",
        display_name=f"Start From {kind}",
        category=CATEGORY,
        description=description,
        search_aliases=["recap", "image to video", "i2v", "extend video"],
        inputs=list(inputs),
        outputs=[StartSocket.Output(display_name="start", tooltip="For the sampler's 'start'.")],
    )


class StartFromPicture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "Picture",
            "Begins the video with an image of any size, scaled and cropped to fill the frame.",
            io.Image.Input("image", tooltip="One image, or a batch that is a clip at 16 frames a second."),
            io.Mask.Input("transparency", optional=True, tooltip="Load Image's MASK. What it marks turns grey."),
        )

    @classmethod
    def execute(cls, image: Tensor, transparency: Tensor | None = None) -> io.NodeOutput:
        return io.NodeOutput(Start(frames=HostFrames.of(image, transparency)))


class StartFromVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "Video",
            "Begins with a clip of any size and rate, and goes on from its last frame.",
            io.Video.Input("video", tooltip="It is read a few frames at a time, at 16 a second."),
        )

    @classmethod
    def execute(cls, video: Any) -> io.NodeOutput:
        return io.NodeOutput(Start(video=video))


class StartFromLatent(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "Latent",
            "Begins with the latents of a Wan 2.1 video, exactly as they are.",
            io.Latent.Input("latent", tooltip="Whole blocks, at the sampler's width and height."),
        )

    @classmethod
    def execute(cls, latent: dict[str, Any]) -> io.NodeOutput:
        return io.NodeOutput(Start(latents=from_host_latent(latent["samples"], "The latent")))


NODES = [StartFromPicture, StartFromVideo, StartFromLatent]
