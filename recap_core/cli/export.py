"""`recap export`."""

import argparse
from fractions import Fraction

from ..chain.export import FORMATS, SUFFIXES, export
from ..chain.sound import Sound
from ..chain.source import Result, Source
from ..chain.splice import read_tags
from ..errors import RecapError
from ..novelty.flow_spec import FlowSpec
from ..video.formats import even
from ..video.reader import VideoReader
from . import basics
from .outputs import add_overwrite_option, check_outputs
from .progress import progress_bar

FLOW = FlowSpec("dis")


def rate(text: str) -> Fraction | float:
    """FFmpeg holds a rate in two 32-bit integers."""
    try:
        return Fraction(text).limit_denominator(10**6) if "/" in text else float(text)
    except ZeroDivisionError as error:
        raise ValueError(text) from error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("video", type=basics.path, metavar="VIDEO", help="any video, or a run's folder")
    add("--output", type=basics.path, required=True, metavar="NAME", help=".mp4, .mov, or a new folder for PNGs")
    add("--format", choices=FORMATS, help="default: prores for .mov, and otherwise h264")
    add("--fps", type=rate, metavar="X", help="such as 24, 29.97 or 30000/1001 (default: the video's)")
    add("--audio", type=basics.path, metavar="FILE", help="cut or padded to the video (default: the video's sound)")
    add("--upscale-model", type=basics.path, metavar="FILE", help="such as Real-ESRGAN")
    add("--scale", type=float, metavar="X", help="default: the upscale model's own, or 1")
    add("--vae", type=basics.path, metavar="FILE", help="for a run (default: the one that it was made with)")
    add_overwrite_option(parser)
    basics.add_device_options(parser)
    basics.add_flow_options(parser, FLOW.method)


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

    sound = Sound.of_file(args.audio) if args.audio else None
    video = None if args.video.is_dir() else VideoReader(args.video)
    if video and args.vae:
        raise RecapError(f"--vae decodes a run's folder, and {args.video.name} is not one.")
    source, result = _prepare(args, video)
    with progress_bar(result.frame_count, "frame") as bar:
        export(
            source,
            path,
            result,
            kind,
            sound=sound or (Sound.of_video(video) if video else None),
            metadata=read_tags(video) if video else None,
            on_frames=lambda _: bar.update(),
            overwrite=args.overwrite,
        )
    width, height = (even(side) if suffix else side for side in (result.width, result.height))
    print(f"{path}: {result.frame_count} frames of {width}x{height} at {float(result.fps):g} fps.")


def _prepare(args: argparse.Namespace, video: VideoReader | None) -> tuple[Source, Result]:
    if video and not args.upscale_model:
        source = Source.of_video(video)
        if (result := Result.of(source, args.fps, basics.given_or(args.scale, 1))).fps == source.fps:
            return source, result
    from .export_models import prepare  # only now is torch needed

    return prepare(args, video, basics.flow_spec(args, FLOW))
