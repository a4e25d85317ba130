"""Export Video."""

from contextlib import nullcontext
from fractions import Fraction
from typing import Any

import torch
from comfy_api.latest import InputImpl, io, ui
from comfy_execution.graph_utils import ExecutionBlocker

from ..recap_core.chain.export import FORMATS, SUFFIXES, export
from ..recap_core.chain.models import enhanced
from ..recap_core.chain.sound import Sound
from ..recap_core.chain.source import Result, Source
from ..recap_core.errors import RecapError
from ..recap_core.video.reader import VideoReader
from ..recap_core.video.timing import MAX_FPS
from .host.enhancers import ModelInterpolator, decoded_run, flow_interpolator, host_upscaler
from .host.flow import flow_inputs
from .host.outputs import listing, numbered_output, workflow_tags
from .host.progress import Progress
from .host.videos import TempVideos, read_video
from .sockets import EXPORT, RunSocket

_videos = TempVideos()


class ExportVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        multiplier = io.Float.Input(
            "multiplier",
            default=1.0,
            min=0.1,
            max=8.0,
            step=0.5,
            round=0.001,
            advanced=True,
            tooltip="While 'fps' is 0, the frame rate is the video's times this. The length stays.",
        )
        return io.Schema(
            node_id="RecapUpscaleInterpolate",
            display_name="Export Video",
            category=EXPORT,
            description="Saves a video of any length as H.264, H.265, ProRes or PNGs, with music, at any frame rate "
            "and size, in fixed memory.",
            search_aliases=["save video", "upscale and interpolate video", "frame interpolation", "rife", "add audio"],
            inputs=[
                io.Video.Input("video", optional=True, tooltip="Any video, generated or loaded."),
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
                io.MultiType.Input(multiplier, [io.Int], advanced=True),
                *flow_inputs("dis"),
                io.Audio.Input("audio", optional=True, tooltip="In place of the video's sound, cut or padded to fit."),
                RunSocket.Input(
                    "run", optional=True, tooltip="Decoded afresh, for a master. 'video' then gives only the sound."
                ),
                io.Vae.Input("vae", optional=True, tooltip="For 'run'."),
                io.Float.Input(
                    "fps",
                    default=0.0,
                    min=0.0,
                    max=MAX_FPS,
                    step=1.0,
                    round=0.001,
                    optional=True,
                    tooltip="Such as 24, 25, 29.97 or 60. The length stays. 0 is the video's rate, times 'multiplier'.",
                ),
                io.Combo.Input(
                    "format",
                    options=list(FORMATS),
                    optional=True,
                    tooltip="h264 plays everywhere. h265 has 10 bits. prores is 422 HQ, for editing. png is a folder.",
                ),
                io.String.Input(
                    "filename_prefix",
                    default="video/RECAP",
                    optional=True,
                    tooltip="Its place in the output folder. Empty saves nothing, and only passes the video on.",
                ),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.extra_pnginfo],
            outputs=[io.Video.Output(tooltip="The result, with its sound. PNGs give none.")],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _videos.fingerprint()

    @classmethod
    def execute(
        cls,
        scale: float,
        multiplier: float,
        video: Any = None,
        upscale_model: Any = None,
        interp_model: Any = None,
        audio: Any = None,
        run: Any = None,
        vae: Any = None,
        fps: float = 0,
        format: str = "h264",
        filename_prefix: str = "",
        **flow: Any,
    ) -> io.NodeOutput:
        if (video is None and run is None) or (run is None) != (vae is None):
            raise RecapError("Connect a video, or both a run and its VAE.")
        prefix, suffix = filename_prefix.strip(), SUFFIXES[format]
        if not prefix and not suffix:
            raise RecapError("PNGs cannot be passed on as a video. Give a filename_prefix, or choose another format.")
        reader = None if video is None else read_video(video)
        source = Source.of_video(reader) if reader and run is None else decoded_run(run, vae)
        sound = Sound.of_video(reader) if reader else None
        sound = Sound.of_audio(audio["waveform"][0], audio["sample_rate"]) if audio else sound
        upscaler = None if upscale_model is None else host_upscaler(upscale_model)
        rate = fps or source.fps * Fraction(multiplier).limit_denominator(1001)
        result = Result.of(source, rate, scale or (upscaler.scale if upscaler else 1))
        interpolator = None
        if result.fps != source.fps:
            interpolator = flow_interpolator(**flow) if interp_model is None else ModelInterpolator(interp_model)
        saved = numbered_output(prefix, suffix, result.width, result.height) if prefix else None
        with nullcontext((saved, InputImpl.VideoFromFile(str(saved)))) if saved else _videos.new() as (path, made):
            export(
                enhanced(source, result, upscaler, interpolator),
                path,
                result,
                format,
                sound=sound,
                metadata=workflow_tags(cls.hidden),
                on_frames=Progress(result.frame_count).reach,
            )
        if saved is None:
            return io.NodeOutput(made)
        if suffix == ".mp4":
            return io.NodeOutput(made, ui={"images": [listing(saved)], "animated": (True,)})
        first = next(iter(VideoReader(saved if suffix else min(saved.glob("*.png")))))
        poster = ui.PreviewImage(torch.from_numpy(first)[None] / 255).as_dict()  # no browser plays these
        made = made if suffix else ExecutionBlocker("Export Video gives no video when its format is png.")
        return io.NodeOutput(made, ui=poster | {"files": [listing(saved)]})


NODES = [ExportVideo]
