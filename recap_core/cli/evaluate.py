"""`recap evaluate`."""

import argparse
import logging
import math
from functools import partial

from ..devices import pick_device
from ..dino import DINO_REPO, load_dino
from ..errors import RecapError, check_range
from ..evaluate.figures import FORMAT, VERSION
from ..evaluate.focus import Focus, parse_box, parse_windows, read_mask
from ..evaluate.measure import SWITCHED_OFF, Instruments, check_size, evaluate, if_available
from ..evaluate.report import write_report
from ..evaluate.table import figure_table, printable
from ..files import write_json
from ..trace import Trace
from ..video.reader import VideoReader
from . import options
from .options import path
from .outputs import add_overwrite_option, check_outputs

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("videos", type=path, nargs="+", metavar="VIDEO")
    add("--trace", type=path, nargs="+", metavar="FILE", help="from generate --save-trace, one for each video")
    add("--json", type=path, metavar="FILE", help="every figure and curve")
    add("--html", type=path, metavar="FILE", help="a report with plots and stills, in one file")
    add_overwrite_option(parser)
    options.add_device_options(parser, dtype=False)
    options.add_flow_options(parser)
    add_identity_options(parser)


def add_identity_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("identity").add_argument
    add("--identity-model", metavar="NAME", help=f"a DINOv2 hub name or folder, or none (default: {DINO_REPO})")
    add("--box", metavar="L,T,W,H", help="look only here: left, top, width and height in pixels")
    add("--mask", type=path, metavar="FILE", help="look only where this picture is white")
    add("--reappearance", metavar="A-B,C-D", help="two windows to compare, in seconds, such as 3-9,16.5-24")


def focus(args: argparse.Namespace) -> Focus:
    return Focus(
        None if args.box is None else parse_box(args.box),
        None if args.mask is None else read_mask(args.mask),
        None if args.reappearance is None else parse_windows(args.reappearance),
    )


def load_instruments(args: argparse.Namespace) -> Instruments:
    """A default model that cannot be had is done without. One that the user named must load."""
    check_range("--flow-iterations", args.flow_iterations, 1, 32)
    device = pick_device(args.device)
    load_flow = partial(options.load_flow, args, device)
    flow = load_flow() if args.flow_weights else if_available(load_flow)
    if args.identity_model == "none":
        return Instruments(flow, SWITCHED_OFF, device)
    load = partial(load_dino, args.identity_model or DINO_REPO, device)
    return Instruments(flow, load() if args.identity_model else if_available(load), device)


def run(args: argparse.Namespace) -> None:
    videos, where = [VideoReader(file) for file in args.videos], focus(args)
    for video in videos:
        check_size(video.width, video.height, where)
    if args.trace and len(args.trace) != len(videos):
        raise RecapError(f"--trace takes one file for each video: {len(videos)}, not {len(args.trace)}.")
    traces = [Trace.load(file) for file in args.trace] if args.trace else [None for _ in videos]
    check_outputs(args.json, args.html, overwrite=args.overwrite, inputs=(*args.videos, *(args.trace or ()), args.mask))

    instruments, evaluations = load_instruments(args), []
    names_differ = len({video.name for video in videos}) == len(videos)
    for file, video, trace in zip(args.videos, videos, traces, strict=True):
        name = (video.name if names_differ else str(file)).encode(errors="replace").decode()
        evaluations.append(evaluate(video, instruments, where, trace, name=name, on_picture=partial(_log, video)))
    if args.json:
        facts = {"format": FORMAT, "version": VERSION, "models": instruments.names()}
        write_json(args.json, facts | {"videos": [evaluation.to_json() for evaluation in evaluations]})
    if args.html:
        write_report(args.html, evaluations, instruments.names())
    print(figure_table(evaluations))


def _log(video: VideoReader, number: int) -> None:
    if number and number % math.ceil(30 * video.fps) == 0:
        log.info("%s: %.0f of %.0f s", printable(video.name), number / video.fps, video.frame_count / video.fps)
