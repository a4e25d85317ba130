"""The options that say what a video shows: its prompts, length, size and seed, and where it starts."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import RecapError
from ..files import read_tensors
from ..geometry import frames_for
from ..hub import WAN_VAE
from ..latents import load_latents
from ..pins import carry_bank, masked, pin_picture
from ..presets import BACKBONES
from ..request import Prompt, Request, pinnable
from ..runs import Run, with_pins
from ..start import build_encoder, count_start, start_from
from ..timeline import parse_time, read_timeline
from ..vae.wan import WanEncoder
from ..video.stills import read_frames, read_image
from . import options
from .options import path

SECONDS = 60


def add_size_options(parser: argparse.ArgumentParser) -> None:
    length = parser.add_mutually_exclusive_group().add_argument
    length("--seconds", type=float, metavar="S", help=f"the total, any start included (default: {SECONDS})")
    length("--frames", type=int, metavar="N", help="the length in pictures, 16 to a second")
    add = parser.add_argument
    add("--width", type=int, metavar="W", help="a multiple of 16 (default: the backbone's, 832)")
    add("--height", type=int, metavar="H", help="a multiple of 16 (default: the backbone's, 480)")


def add_direction_options(parser: argparse.ArgumentParser) -> None:
    prompt = parser.add_mutually_exclusive_group().add_argument
    prompt("--prompt", metavar="TEXT")
    prompt("--prompt-embeds", type=path, metavar="FILE", help="safetensors, key prompt_embeds")
    prompt("--timeline", type=path, metavar="FILE", help="a prompt a line, like '0:12 a car passes' or '0:30 cut: ...'")
    add_size_options(parser)
    add = parser.add_argument
    seed = parser.add_mutually_exclusive_group().add_argument
    seed("--seed", type=int, metavar="N", help="default: 0")
    seed("--seeds", metavar="LIST", help="such as 1,5,10-12: a video for each, named NAME-seedN")
    start = parser.add_mutually_exclusive_group().add_argument
    start("--start", type=path, metavar="FILE", help="a picture or a clip to go on from")
    start("--start-latents", type=path, metavar="FILE", help="a .latent file to go on from")
    start(
        "--continue",
        type=path,
        dest="earlier",
        metavar="NAME.run",
        help="a saved or unfinished run to go on from; its prompts, length, size and seed are the defaults",
    )
    add("--branch-at", metavar="TIME", help="with --continue: go on from this time, not from the end")
    add = parser.add_argument_group("remembering (tried on the miniature model only)").add_argument
    add(
        "--pin",
        type=path,
        nargs="+",
        action="append",
        default=[],
        metavar=("PICTURE", "MASK"),
        help="keep a picture in the bank, or the part that is white in its mask; may be repeated",
    )
    add("--pin-prompt", metavar="TEXT", help="what the pinned pictures show (default: the video's first prompt)")
    add("--carry-bank", type=path, metavar="NAME.run", help="keep what that run's bank held, in a new shot")
    add("--carry-share", type=float, default=1.0, metavar="X", help="the best part of it to carry (default: all)")


class Direction:
    """Reads the files that the options name, so that a bad one is found before any model is loaded."""

    def __init__(self, args: argparse.Namespace) -> None:
        if args.prompt is None and not (args.prompt_embeds or args.timeline or args.earlier):
            raise RecapError("Say what to make with --prompt, --timeline, --prompt-embeds or --continue.")
        if args.branch_at is not None and not args.earlier:
            raise RecapError("--branch-at needs a run to branch from: pass it to --continue.")
        if args.pin_prompt is not None and not args.pin:
            raise RecapError("--pin-prompt describes the pictures of --pin, and there are none.")
        if args.carry_share != 1 and not args.carry_bank:
            raise RecapError("--carry-share needs a run to carry from: pass it to --carry-bank.")
        self._args, self._backbone = args, BACKBONES[args.backbone]
        self._cues = read_timeline(args.timeline) if args.timeline else []
        self._embeds = options.read_embeds(args.prompt_embeds) if args.prompt_embeds else None
        self._pictures = read_frames(args.start) if args.start else None
        self._given = load_latents(args.start_latents) if args.start_latents else None
        self._run = Run.load(args.earlier) if args.earlier else None
        if self._run and args.branch_at is not None:
            self._run = self._run.until(parse_time(args.branch_at))
        self._references = [_reference(*files) for files in args.pin]
        self._carried = carry_bank(Run.load(args.carry_bank), args.carry_share) if args.carry_bank else ()

    def draft(self) -> Request:
        """The request, checked, but with nothing encoded."""
        blank = self._run.prompts[0].embeds if self._run else torch.empty(0)
        request = self._with(tuple(cue.prompt(blank) for cue in self._cues) or (Prompt(blank),))
        if self._pictures is not None:
            count_start(request, self._pictures)
        if self._references:
            pinnable(request.start_memory())
        return request if self._run else with_pins(request, self._carried)

    def request(self) -> Request:
        args = self._args
        encoder = self._encoder() if self._pictures is not None or self._references else None  # quick, so first
        texts = [*(cue.text for cue in self._cues), args.prompt, args.pin_prompt]
        texts = list(dict.fromkeys(text for text in texts if text is not None))
        embeds = dict(zip(texts, options.embed_texts(args, texts), strict=True)) if texts else {}
        prompts = tuple(cue.prompt(embeds[cue.text]) for cue in self._cues)
        if (only := embeds.get(args.prompt, self._embeds)) is not None:
            prompts = (Prompt(only),)
        request = self._with(prompts)
        if encoder is None:
            return with_pins(request, self._carried)
        if self._pictures is not None:
            request = start_from(request, self._pictures, encoder)
        pins = [pin_picture(request, picture, encoder, embeds.get(args.pin_prompt)) for picture in self._references]
        return with_pins(request, [*self._carried, *pins])

    def _with(self, prompts: tuple[Prompt, ...]) -> Request:
        args, given = self._args, self._given
        pictures = args.frames if args.seconds is None else frames_for(args.seconds)
        asked = {"pictures": pictures, "width": args.width, "height": args.height, "seed": args.seed}
        fields: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
        fields |= {"backbone": self._backbone, "memory": options.memory_settings(args)}
        if self._run:
            return self._run.resume(prompts, **fields)
        width, height = self._backbone.size if given is None else (8 * given.shape[3], 8 * given.shape[2])
        fields = {"pictures": frames_for(SECONDS), "width": width, "height": height} | fields
        return Request(prompts, given=given, **fields)

    def _encoder(self) -> WanEncoder:
        vae = self._args.vae or self._backbone.vae or WAN_VAE.fetch("--vae")
        return build_encoder(read_tensors(vae), *options.device_and_dtype(self._args), vae.name)


def _reference(picture: Path, *masks: Path) -> np.ndarray:
    if len(masks) > 1:
        raise RecapError("--pin takes a picture and at most one mask. Repeat --pin for more pictures.")
    return masked(read_image(picture), read_image(masks[0])) if masks else read_image(picture)
