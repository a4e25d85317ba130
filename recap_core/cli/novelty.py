"""`recap novelty`."""

import argparse

import torch

from ..devices import pick_device
from ..errors import RecapError
from ..files import write_tensors
from ..geometry import FPS
from ..job.load import load_scorer
from ..memory import MemorySettings
from ..video.reader import VideoReader
from ..video.writer import VideoWriter
from ..visual.inspect import at_native_size, native_size, score_frames, trace_scores
from ..visual.painter import BankPainter
from . import basics, options
from .outputs import add_overwrite_option, check_mp4, check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, basics.path
    add("video", type=path, metavar="VIDEO")
    add("--save-scores", type=path, metavar="FILE", help="safetensors, key scores, [latent frames, rows, cols]")
    add("--save-video", type=path, metavar="FILE.mp4", help="green patches stay in the bank; amber ones leave")
    add("--bank-frames", type=float, default=MemorySettings.bank_frames, metavar="X", help="default: %(default)g")
    add_overwrite_option(parser)
    basics.add_device_options(parser, dtype=False)
    options.add_novelty_options(parser)


def run(args: argparse.Namespace) -> None:
    if not (bank_frames := MemorySettings(bank_frames=args.bank_frames).bank_frames):
        raise RecapError("A bank of 0 latent frames keeps nothing. Raise --bank-frames.")
    video, device = VideoReader(args.video, FPS), pick_device(args.device)
    check_mp4(args.save_video, "--save-video")
    check_outputs(args.save_scores, args.save_video, overwrite=args.overwrite, inputs=(args.video, args.flow_weights))
    scorer = load_scorer(options.scorer_spec(args), device)(0, bank_frames)
    blocks = list(score_frames(at_native_size(video), scorer, device))
    scores = torch.cat(blocks)
    if args.save_scores:
        write_tensors(args.save_scores, {"scores": scores}, "scores", 1)
    if args.save_video:  # a second pass, as a patch's colour depends on the video's end
        painter, size = BankPainter(trace_scores(blocks, bank_frames)), native_size(video.width, video.height)
        with VideoWriter(args.save_video, *size, overwrite=args.overwrite) as writer:
            for frame in at_native_size(video):
                writer.write(painter.paint(frame)[None])
    latent_frames, rows, cols = scores.shape
    fired = int(scores.count_nonzero()) / max(1, scores[1:].numel())
    print(f"{latent_frames} latent frames of {cols}x{rows} patches; {fired:.1%} of those after the first are new.")
