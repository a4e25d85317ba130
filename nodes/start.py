"""Starting a video from an image, a clip or latents."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..recap_core.latents import from_host_latent
from ..recap_core.timeline import parse_time
from .host.checks import blame, verdict
from .host.starts import HostFrames, VideoStart
from .sockets import DIRECTING, StartSocket


def _schema(kind: str, description: str, *inputs: io.Input) -> io.Schema:
    return io.Schema(
        node_id=f"RecapStartFrom{kind}",
        display_name=f"Start From {kind}",
        category=DIRECTING,
        description=description,
        search_aliases=["recap", "image to video", "i2v", "extend video"],
        inputs=list(inputs),
        outputs=[StartSocket.Output(display_name="start", tooltip="For the sampler's 'start'.")],
    )


def _time(text: str) -> float | None:
    return parse_time(text) if text.strip() else None


class StartFromPicture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "Picture",
            "Begins the video with an image of any size, scaled and cropped to fill the frame.",
            io.Image.Input("image", tooltip="One image, or a batch that is a clip at the backbone's frame rate."),
            io.Mask.Input("transparency", optional=True, tooltip="Load Image's MASK. What it marks turns grey."),
        )

    @classmethod
    def execute(cls, image: Tensor, transparency: Tensor | None = None) -> io.NodeOutput:
        return io.NodeOutput(HostFrames.of(image, transparency))


class StartFromVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "Video",
            "Begins with a clip of any size and rate, and goes on from its last frame.",
            io.Video.Input("video", tooltip="It is read a few frames at a time, at the backbone's rate."),
            io.String.Input(
                "begin", default="", optional=True, tooltip="Where to begin, such as 0:12. Empty is the first frame."
            ),
            io.String.Input(
                "end", default="", optional=True, tooltip="Where the model takes over. Empty is the last frame."
            ),
        )

    @classmethod
    def validate_inputs(cls, begin: str | None = "", end: str | None = "") -> bool | str:
        return blame(begin=verdict(_time, begin), end=verdict(_time, end))

    @classmethod
    def execute(cls, video: Any, begin: str = "", end: str = "") -> io.NodeOutput:
        return io.NodeOutput(VideoStart(video, _time(begin) or 0, _time(end)))


class StartFromLatent(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "Latent",
            "Begins with the latents of a Wan video, exactly as they are.",
            io.Latent.Input("latent", tooltip="Whole blocks, at the sampler's width and height."),
        )

    @classmethod
    def execute(cls, latent: dict[str, Any]) -> io.NodeOutput:
        return io.NodeOutput(from_host_latent(latent["samples"], "The latent"))


NODES = [StartFromPicture, StartFromVideo, StartFromLatent]
