"""Video Frames, Append Frames to Video, and Upscale and Interpolate Video."""

from importlib import import_module
from typing import Any

import comfy.model_management as management
import comfy.utils
import torch
from comfy_api.latest import io
from torch import Tensor

from ..recap_core.chain.append import MAX_FPS, append, repeated
from ..recap_core.chain.enhance import MAX_MULTIPLIER, Interpolator, Upscaler, enhance
from ..recap_core.chain.images import read_range
from ..recap_core.chain.interpolate import FlowInterpolation
from ..recap_core.errors import RecapError
from ..recap_core.geometry import FPS
from .host.flow import flow_inputs, open_flow
from .host.helpers import load_helpers
from .host.progress import Progress, check_cancelled
from .host.videos import TempVideos, read_video
from .sockets import CATEGORY

MAX_FRAME = 10**7
PREVIEW_INTERVAL = 0.5  # seconds
FLOW_MEMORY = 2**31  # RAFT on one pair at the flow's largest size, and the look-ups
_videos = TempVideos()


class VideoFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        frames = {"min": 0, "max": MAX_FRAME}
        return io.Schema(
            node_id="RecapVideoFrames",
            display_name="Video Frames",
            category=CATEGORY,
            description="A range of a video's frames as an IMAGE batch. Only that range is decoded.",
            search_aliases=["frame range", "video to images", "trim video"],
            inputs=[
                io.Video.Input("video", tooltip="Any video, generated or loaded."),
                io.Int.Input("start", default=0, tooltip="The first new frame, counted from 0.", **frames),
                io.Int.Input("count", default=81, tooltip="How many new frames. 0 takes all the rest.", **frames),
                io.Int.Input(
                    "overlap",
                    default=0,
                    tooltip="Earlier frames to put in front, as context. An interpolator needs 1.",
                    **frames,
                ),
            ],
            outputs=[
                io.Image.Output(),
                io.Float.Output(display_name="fps"),
                io.Int.Output("overlap_used", "overlap", "How many earlier frames lead. At frame 0, none do."),
                io.Int.Output(display_name="next_start", tooltip="The start of the next range."),
                io.Int.Output(display_name="total", tooltip="The frames in the whole video."),
            ],
        )

    @classmethod
    def execute(cls, video: Any, start: int, count: int, overlap: int) -> io.NodeOutput:
        reader, free = read_video(video), management.get_free_memory(torch.device("cpu"))
        images, overlap = read_range(reader, start, count, overlap, free, check_cancelled)
        return io.NodeOutput(images, float(reader.fps), overlap, start + len(images) - overlap, reader.frame_count)


class AppendFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapAppendFrames",
            display_name="Append Frames to Video",
            category=CATEGORY,
            description="Adds an IMAGE batch to the end of a video, or starts one. Earlier pieces are only copied.",
            search_aliases=["concatenate video", "join video", "images to video"],
            inputs=[
                io.Image.Input("images", tooltip="The frames to add."),
                io.Float.Input(
                    "fps",
                    default=float(FPS),
                    min=0.01,
                    max=MAX_FPS,
                    step=0.001,
                    tooltip="The rate before any interpolation, as Video Frames gives it.",
                ),
                io.Int.Input(
                    "overlap",
                    default=0,
                    min=0,
                    max=MAX_FRAME,
                    tooltip="From Video Frames. What these frames became is dropped, as the video has it already.",
                ),
                io.Int.Input(
                    "multiplier",
                    default=1,
                    min=1,
                    max=64,
                    tooltip="That of an interpolator between Video Frames and here. It scales fps and overlap.",
                ),
                io.Video.Input("video", optional=True, tooltip="The pieces so far. Without it, a new video starts."),
                io.Video.Input("sound_from", optional=True, tooltip="A video whose sound replaces that of 'video'."),
            ],
            outputs=[io.Video.Output()],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _videos.fingerprint()

    @classmethod
    def execute(
        cls, images: Tensor, fps: float, overlap: int, multiplier: int, video: Any = None, sound_from: Any = None
    ) -> io.NodeOutput:
        before, sound = (None if source is None else read_video(source) for source in (video, sound_from))
        skip = repeated(overlap, multiplier)
        with _videos.new() as (path, result):
            progress = Progress(len(images) - skip)
            append(
                before,
                images,
                fps * multiplier,
                path,
                skip=skip,
                sound=sound,
                on_pictures=lambda n, _: progress.reach(n),
            )
        return io.NodeOutput(result)


class UpscaleInterpolate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapUpscaleInterpolate",
            display_name="Upscale and Interpolate Video",
            category=CATEGORY,
            description="Upscales a video of any length and raises its frame rate, piece by piece, in fixed memory.",
            search_aliases=["video upscale", "frame interpolation", "rife", "vfi", "smooth video"],
            inputs=[
                io.Video.Input("video", tooltip="Any video, generated or loaded."),
                io.UpscaleModel.Input("upscale_model", optional=True, tooltip="From Load Upscale Model."),
                io.Custom("INTERP_MODEL").Input(
                    "interp_model",
                    optional=True,
                    tooltip="RIFE or FILM from Load Frame Interpolation Model, in place of optical flow.",
                ),
                io.Float.Input(
                    "scale",
                    default=0.0,
                    min=0.0,
                    max=8.0,
                    step=0.25,
                    round=0.001,
                    tooltip="The result's size over the video's. 0 is the upscale model's own, or 1 without a model.",
                ),
                io.Int.Input(
                    "multiplier",
                    default=2,
                    min=1,
                    max=MAX_MULTIPLIER,
                    tooltip="Multiplies the frame rate; the length stays. 1 does not interpolate.",
                ),
                *flow_inputs("dis"),
            ],
            outputs=[io.Video.Output(tooltip="With the sound that the video had.")],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _videos.fingerprint()

    @classmethod
    def execute(
        cls, video: Any, scale: float, multiplier: int, upscale_model: Any = None, interp_model: Any = None, **flow: Any
    ) -> io.NodeOutput:
        if upscale_model is None and scale in (0, 1) and multiplier == 1:
            return io.NodeOutput(video)
        reader = read_video(video)
        upscaler = None if upscale_model is None else _upscaler(upscale_model)
        interpolator = None if multiplier == 1 else _interpolator(interp_model, multiplier, flow)
        with _videos.new() as (path, result):
            progress = Progress(reader.frame_count, PREVIEW_INTERVAL).reach
            enhance(reader, path, upscaler, interpolator, scale=scale, on_pictures=progress)
        return io.NodeOutput(result)


def _upscaler(model: Any) -> Upscaler:
    if (model.input_channels, model.output_channels) != (3, 3):
        raise RecapError("This upscale model is not for RGB pictures. Choose one that takes and gives 3 channels.")
    return Upscaler(lambda images: _run_stock("ImageUpscaleWithModel", upscale_model=model, image=images), model.scale)


def _interpolator(model: Any, multiplier: int, flow_settings: dict[str, Any]) -> Interpolator:
    def by_model(images: Tensor, multiplier: int) -> Tensor:
        return _run_stock("FrameInterpolate", interp_model=model, images=images, multiplier=multiplier)

    def by_flow(images: Tensor, multiplier: int) -> Tensor:
        load_helpers(patchers, FLOW_MEMORY)  # for each piece, because the upscaler may have pushed them out
        return FlowInterpolation(flow, management.get_torch_device(), check_cancelled)(images, multiplier)

    if model is not None:
        return Interpolator(by_model, multiplier)
    flow, patchers = open_flow(**flow_settings)
    return Interpolator(by_flow, multiplier)


def _run_stock(node_id: str, **inputs: Any) -> Tensor:
    """Run one of the host's nodes on a piece. Its progress bar would overwrite ours, so it only checks for cancel."""
    node, hook = import_module("nodes").NODE_CLASS_MAPPINGS.get(node_id), comfy.utils.PROGRESS_BAR_HOOK
    if node is None:
        raise RecapError(f"This ComfyUI has no {node_id} node to run that model. Update it, or disconnect the model.")
    comfy.utils.set_progress_bar_global_hook(check_cancelled)
    try:
        return node.execute(**inputs)[0]
    finally:
        comfy.utils.set_progress_bar_global_hook(hook)


NODES = [VideoFrames, AppendFrames, UpscaleInterpolate]
