"""`recap export`."""

import argparse
from dataclasses import replace
from fractions import Fraction

from ..chain.export import FORMATS, SUFFIXES, Result, export
from ..chain.interpolate import FlowInterpolation
from ..chain.sound import Sound
from ..chain.source import Source
from ..chain.splice import read_tags
from ..chain.upscale import load_upscaler
from ..devices import pick_device
from ..errors import RecapError
from ..job.load import load_decoder, load_flow
from ..runs import Run
from ..spec.models import FlowSpec
from ..video.reader import VideoReader
from . import options
from .outputs import add_overwrite_option, check_outputs
from .progress import progress_bar

FLOW = FlowSpec("dis")


def rate(text: str) -> Fraction | float:
    try:
        return Fraction(text) if "/" in text else float(text)
    except ZeroDivisionError as error:
        raise ValueError(text) from error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("video", type=options.path, metavar="VIDEO", help="any video, or a run's folder")
    add("--output", type=options.path, required=True, metavar="NAME", help=".mp4, .mov, or a new folder for PNGs")
    add("--format", choices=FORMATS, help="default: prores for .mov, and otherwise h264")
    add("--fps", type=rate, metavar="X", help="such as 24, 29.97 or 30000/1001 (default: the video's)")
    add("--audio", type=options.path, metavar="FILE", help="cut or padded to the video (default: the video's sound)")
    add("--upscale-model", type=options.path, metavar="FILE", help="such as Real-ESRGAN")
    add("--scale", type=float, metavar="X", help="default: the upscale model's own, or 1")
    add("--vae", type=options.path, metavar="FILE", help="for a run (default: the one that it was made with)")
    add_overwrite_option(parser)
    options.add_device_options(parser)
    options.add_flow_options(parser, FLOW.method)


def run(args: argparse.Namespace) -> None:
    kind = args.format or ("prores" if args.output.suffix.lower() == ".mov" else "h264")
    path, suffix = args.output, SUFFIXES[kind]
    if path.suffix.lower() != suffix:
        if path.suffix.lower() in (".mp4", ".mov", ".mkv", ".webm", ".avi", ".gif", ".png"):
            wanted = f"end in {suffix}" if suffix else "name a folder"
            raise RecapError(f"For --format {kind}, --output must {wanted}, not {path.name!r}.")
        path = path.parent / (path.name + suffix)
    if not suffix and path.exists():
        raise RecapError(f"{path} exists. PNGs go into a new folder, so choose another name.")
    inputs = (args.video, args.audio, args.upscale_model, args.flow_weights, args.vae)
    check_outputs(path, overwrite=args.overwrite, inputs=inputs)

    device, sound = pick_device(args.device), Sound.of_file(args.audio) if args.audio else None
    source = _open(args)
    sound = sound or (Sound.of_video(source.video) if source.video else None)
    upscaler = load_upscaler(args.upscale_model, device) if args.upscale_model else None
    result = Result.of(source, args.fps, args.scale or (upscaler.scale if upscaler else 1))
    interpolator = None
    if result.fps != source.fps:
        interpolator = FlowInterpolation(load_flow(options.flow_spec(args, FLOW), device), device)
    with progress_bar(result.frame_count, "frame") as bar:
        export(
            source,
            path,
            result,
            kind,
            upscaler=upscaler,
            interpolator=interpolator,
            sound=sound,
            metadata=read_tags(source.video) if source.video else None,
            on_frames=lambda *_: bar.update(),
            overwrite=args.overwrite,
        )
    print(f"{path}: {result.frame_count} frames of {result.width}x{result.height} at {float(result.fps):g} fps.")


def _open(args: argparse.Namespace) -> Source:
    if not args.video.is_dir():
        if args.vae:
            raise RecapError(f"--vae decodes a run's folder, and {args.video.name} is not one.")
        return Source.of_video(VideoReader(args.video))
    stored = Run.load(args.video)
    spec = replace(stored.model_spec, dtype=args.dtype, device=args.device)
    return Source.of_run(stored, load_decoder(spec, args.vae))
