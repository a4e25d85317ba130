"""The models that `recap export` may need: a run's decoder, an upscaler and optical flow."""

import argparse
from dataclasses import replace

from ..chain.interpolate import FlowInterpolation
from ..chain.models import decoded, enhanced
from ..chain.source import Result, Source
from ..chain.upscale import load_upscaler
from ..devices import pick_device
from ..job.load import load_decoder, load_flow
from ..novelty.flow_spec import FlowSpec
from ..runs import Run
from ..video.reader import VideoReader
from .basics import given_or


def prepare(args: argparse.Namespace, video: VideoReader | None, flow: FlowSpec) -> tuple[Source, Result]:
    """Without a `video`, the command names a run."""
    device = pick_device(args.device)
    source = Source.of_video(video) if video else _decoded_run(args)
    upscaler = load_upscaler(args.upscale_model, device) if args.upscale_model else None
    result = Result.of(source, args.fps, given_or(args.scale, upscaler.scale if upscaler else 1))
    interpolator = None if result.fps == source.fps else FlowInterpolation(load_flow(flow, device), device)
    return enhanced(source, result, upscaler, interpolator), result


def _decoded_run(args: argparse.Namespace) -> Source:
    stored = Run.load(args.video)
    return decoded(stored, load_decoder(replace(stored.model_spec, dtype=args.dtype, device=args.device), args.vae))
