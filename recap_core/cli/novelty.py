"""`recap novelty`."""

import argparse

import torch

from ..devices import pick_device
from ..files import write_tensors
from ..geometry import FPS
from ..job.load import load_scorer
from ..novelty.inspect import at_native_size, score_pictures
from ..video.reader import VideoReader
from . import options
from .outputs import add_overwrite_option, check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("video", type=options.path, metavar="VIDEO")
    parser.add_argument(
        "--save-scores",
        type=options.path,
        metavar="FILE",
        help="safetensors, key scores, [latent frames, rows, cols]",
    )
    add_overwrite_option(parser)
    options.add_device_options(parser, dtype=False)
    options.add_novelty_options(parser)


def run(args: argparse.Namespace) -> None:
    video, device = VideoReader(args.video, FPS), pick_device(args.device)
    check_outputs(args.save_scores, overwrite=args.overwrite, inputs=(args.video, args.flow_weights))
    scores = torch.cat(
        list(score_pictures(at_native_size(video), load_scorer(options.scorer_spec(args), device)(0), device))
    )
    if args.save_scores:
        write_tensors(args.save_scores, {"scores": scores}, "scores", 1)
    latent_frames, rows, cols = scores.shape
    fired = int(scores.count_nonzero()) / max(1, scores[1:].numel())
    print(f"{latent_frames} latent frames of {cols}x{rows} patches; {fired:.1%} of those after the first are new.")
