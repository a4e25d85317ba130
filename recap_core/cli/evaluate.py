"""`recap evaluate`."""

import argparse

from ..dino import DINO_REPO
from ..errors import RecapError
from ..evaluate.figures import FORMAT, VERSION
from ..evaluate.focus import Focus, parse_box, parse_windows, read_mask
from ..evaluate.load import NO_MODEL, MeasureSpec, load_instruments
from ..evaluate.measure import check_size, evaluate
from ..evaluate.report import write_report
from ..evaluate.table import figure_table
from ..paths import write_json
from ..trace import Trace
from ..video.reader import VideoReader
from . import basics, options
from .basics import path
from .outputs import add_overwrite_option, check_outputs
from .progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("videos", type=path, nargs="+", metavar="VIDEO")
    add("--trace", type=path, nargs="+", metavar="FILE", help="from generate --save-trace, one for each video")
    add("--json", type=path, metavar="FILE", help="every figure and curve")
    add("--html", type=path, metavar="FILE", help="a report with plots and stills, in one file")
    add_overwrite_option(parser)
    basics.add_device_options(parser, dtype=False)
    basics.add_flow_options(parser)
    add_identity_options(parser)


def add_identity_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("identity").add_argument
    add("--identity-model", metavar="NAME", help=f"a DINOv2 hub name or folder, or none (default: {DINO_REPO})")
    add("--box", metavar="L,T,W,H", help="look only here: left, top, width and height in pixels")
    add("--mask", type=path, metavar="FILE", help="look only where this image is white")
    add("--reappearance", metavar="A-B,C-D", help="two windows to compare, in seconds, such as 3-9,16.5-24")


def focus(args: argparse.Namespace) -> Focus:
    return Focus(
        None if args.box is None else parse_box(args.box),
        None if args.mask is None else read_mask(args.mask),
        None if args.reappearance is None else parse_windows(args.reappearance),
    )


def measure_spec(args: argparse.Namespace) -> MeasureSpec:
    named = args.identity_model not in (None, NO_MODEL)
    identity = options.model_source(args.identity_model) if named else args.identity_model
    return MeasureSpec(basics.flow_spec(args).absolute(), identity, args.device)


def run(args: argparse.Namespace) -> None:
    videos, where = [VideoReader(file) for file in args.videos], focus(args)
    for video in videos:
        check_size(video.width, video.height, where)
    if args.trace and len(args.trace) != len(videos):
        raise RecapError(f"--trace takes one file for each video: {len(videos)}, not {len(args.trace)}.")
    traces = [Trace.load(file) for file in args.trace] if args.trace else [None for _ in videos]
    check_outputs(args.json, args.html, overwrite=args.overwrite, inputs=(*args.videos, *(args.trace or ()), args.mask))

    instruments, evaluations = load_instruments(measure_spec(args)), []
    names_differ = len({video.name for video in videos}) == len(videos)
    for file, video, trace in zip(args.videos, videos, traces, strict=True):
        name = (video.name if names_differ else str(file)).encode(errors="replace").decode()
        with progress_bar(video.frame_count, "frame") as bar:
            evaluations.append(evaluate(video, instruments, where, trace, name=name, on_frame=lambda _: bar.update()))
    if args.json:
        facts = {"format": FORMAT, "version": VERSION, "models": instruments.names()}
        write_json(args.json, facts | {"videos": [evaluation.to_json() for evaluation in evaluations]})
    if args.html:
        write_report(args.html, evaluations, instruments.names())
    print(figure_table(evaluations))
