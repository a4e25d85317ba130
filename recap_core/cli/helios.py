"""`recap generate --backbone helios`: the command calls `add_options`, and `run` if Helios is `chosen`."""

import argparse
import logging
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..devices import release_memory
from ..errors import RecapError, require
from ..files import read_tensor
from ..files.names import PARTIAL, free_names
from ..helios.generate import generate
from ..helios.model import DISTILLED, FILES, REPO, Helios, require_diffusers, variant_of
from ..helios.request import HeliosRequest, frames_for
from ..helios.rollout import Chunk
from ..hub import TEXT_ENCODER_REPO
from ..model.text import encode_prompts
from . import options
from .countdown import seconds_left
from .outputs import check_mp4, check_outputs

log = logging.getLogger(__name__)

OWN = ("negative_prompt", "steps", "guidance", "offload")
SHARED = (
    *("prompt", "prompt_embeds", "seconds", "frames", "width", "height", "seed", "output", "save_trace", "overwrite"),
    *("backbone", "checkpoint", "text_encoder", "device", "dtype", "sink_strength", "bank_frames"),
    *("flow", "flow_weights", "flow_iterations", "admission", "dino", "entry_boost", "every_picture"),
)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Call it last: it notes the options so far that Helios has no use for."""
    add = parser.add_argument_group("with --backbone helios, whose --checkpoint is a folder").add_argument
    add("--negative-prompt", metavar="TEXT", help="for Base and Mid (default: an empty one)")
    add("--steps", type=int, metavar="N", help="in each stage (default: 50, 20 and 2 for Base, Mid and Distilled)")
    add("--guidance", type=float, metavar="X", help="for Base and Mid (default: 5)")
    add("--offload", action=argparse.BooleanOptionalAction, help="default: if the weights do not fit the device")
    parser.set_defaults(flags=[(a.dest, a.option_strings[0], a.default) for a in parser._actions if a.option_strings])


def chosen(args: argparse.Namespace) -> bool:
    """Whether this run is Helios's. Either way, an option that would do nothing is refused."""
    helios = args.backbone == "helios"
    for name, flag, default in args.flags:
        if getattr(args, name, default) != default and (name not in OWN + SHARED if helios else name in OWN):
            raise RecapError(f"{flag} does not apply to --backbone {args.backbone}.")
    return helios


def run(args: argparse.Namespace) -> None:
    """Make the video that `recap generate`'s parsed arguments ask for."""
    if args.prompt is None and not args.prompt_embeds:
        raise RecapError("Say what to make with --prompt or --prompt-embeds.")
    if args.prompt_embeds and args.negative_prompt is not None:
        raise RecapError("With --prompt-embeds, the negative prompt goes in that file, as negative_prompt_embeds.")
    video = args.output or free_names(Path("helios"), ".mp4", PARTIAL)[0]
    check_mp4(video)
    check_outputs(video, args.save_trace, overwrite=args.overwrite, inputs=(args.prompt_embeds, args.flow_weights))
    device, dtype = options.device_and_dtype(args)
    request = _draft(args)
    require_diffusers()  # before anything is downloaded
    scorer = options.load_scorer(args, device)(request.seed) if request.memory.bank_frames else None
    request = replace(request, **_prompts(args, request.variant.guidance > 1, device, dtype))
    helios = Helios(args.checkpoint or _download(), dtype)

    report = partial(_report, request.chunks, time.perf_counter())
    trace = generate(
        helios, request, video, device, scorer, offload=args.offload, on_chunk=report, overwrite=args.overwrite
    )
    if args.save_trace:
        trace.save(args.save_trace)
    print(*filter(None, (video, args.save_trace)), sep="\n")


def _draft(args: argparse.Namespace) -> HeliosRequest:
    """The request, checked, but with nothing encoded."""
    variant = (variant_of(args.checkpoint) if args.checkpoint else DISTILLED).with_settings(args.steps, args.guidance)
    if args.negative_prompt is not None and variant.guidance == 1:
        raise RecapError("--negative-prompt does nothing at a guidance of 1, which Helios-Distilled always has.")
    pictures = args.frames if args.seconds is None else frames_for(args.seconds)
    asked = {"pictures": pictures, "width": args.width, "height": args.height, "seed": args.seed}
    fields: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    return HeliosRequest(variant, torch.empty(0), torch.empty(0), memory=options.memory_settings(args), **fields)


def _prompts(args: argparse.Namespace, guided: bool, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    embeds: list[Tensor]
    if args.prompt_embeds:
        keys = ("prompt_embeds", "negative_prompt_embeds")[: 1 + guided]
        embeds = [read_tensor(args.prompt_embeds, key) for key in keys]
    else:
        texts = (args.prompt, args.negative_prompt or "")[: 1 + guided]
        embeds = encode_prompts(texts, _text_encoder(args), device, dtype)
        release_memory(device)
    return {"prompt": embeds[0], "negative": embeds[1] if guided else None}


def _text_encoder(args: argparse.Namespace) -> str:
    """A whole Helios folder brings Wan's UMT5 along, which saves its download."""
    parts = ("tokenizer/*", "text_encoder/*.safetensors")
    at_hand = args.checkpoint and all(any(args.checkpoint.glob(part)) for part in parts)
    return str(args.checkpoint) if at_hand and args.text_encoder == TEXT_ENCODER_REPO else args.text_encoder


def _download() -> Path:
    hub = require("huggingface_hub", "helios")
    try:
        return Path(hub.snapshot_download(REPO, allow_patterns=list(FILES)))
    except Exception as error:  # the hub's HTTP client and its errors differ between versions
        raise RecapError(
            f"Could not download {REPO} ({type(error).__name__}). Fetch it yourself and pass it with --checkpoint."
        ) from error


def _report(chunks: int, start: float, chunk: Chunk) -> None:
    done = chunk.index + 1
    log.info("Chunk %d of %d, %.0f s to go", done, chunks, seconds_left(start, done, chunks))
