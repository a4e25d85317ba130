"""The options that say what a video shows: its prompts, its seed, where it starts and what is pinned."""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from ..errors import RecapError
from ..files import read_tensor
from ..job.build import Reference, Restyle, Start, build_request, check_direction, shaped_by
from ..job.load import embed_texts, open_encoder
from ..latents import load_latents
from ..model.skeleton import WanShape
from ..model.text import fit_embeds
from ..pins import carry_bank, masked
from ..presets import Backbone, HeliosBackbone
from ..request import Prompt, Request
from ..request.inputs import Pin
from ..runs import Run
from ..spec.models import ModelSpec
from ..spec.video import VideoSpec
from ..timeline import Cue, clock, parse_time, read_timeline
from ..video.reader import VideoReader
from ..video.stills import read_frames, read_image
from . import options
from .basics import path


def add_direction_options(parser: argparse.ArgumentParser) -> None:
    prompt = parser.add_mutually_exclusive_group().add_argument
    prompt("--prompt", metavar="TEXT")
    prompt("--prompt-embeds", type=path, metavar="FILE", help="safetensors, key prompt_embeds")
    prompt("--timeline", type=path, metavar="FILE", help="a prompt a line, like '0:12 a car passes' or '0:30 cut: ...'")
    add = parser.add_argument
    add(
        "--shot-image",
        nargs=2,
        action="append",
        default=[],
        metavar=("TIME", "IMAGE"),
        help="open the shot of the timeline's line at that time on this image; may be repeated",
    )
    add("--negative-prompt", metavar="TEXT", help="for Helios Base and Mid (default: an empty one)")
    seed = parser.add_mutually_exclusive_group().add_argument
    seed("--seed", type=int, metavar="N", help="default: 0")
    seed("--seeds", metavar="LIST", help="such as 1,5,10-12: a video for each, named NAME-seedN")
    start = parser.add_mutually_exclusive_group().add_argument
    start("--start", type=path, metavar="FILE", help="an image or a clip to go on from")
    start("--start-latents", type=path, metavar="FILE", help="a .latent file to go on from")
    start(
        "--continue",
        type=path,
        dest="earlier",
        metavar="NAME.run",
        help="a saved or unfinished run to go on from; all its settings are the defaults",
    )
    add("--branch-at", metavar="TIME", help="with --continue: go on from this time, not from the end")
    add("--retake", metavar="TIME", help="with --continue: make the shot at this time again, and keep the others")
    add = parser.add_argument_group("video to video (tried on the miniature model only)").add_argument
    add("--source", type=path, metavar="VIDEO", help="footage to follow; its length, size and sound are the defaults")
    add("--strength", type=float, metavar="X", help=f"how far to stray from it, up to 1 (default: {Restyle.strength})")
    add = parser.add_argument_group("remembering (tried on the miniature model only)").add_argument
    add(
        "--pin",
        type=path,
        nargs="+",
        action="append",
        default=[],
        metavar=("IMAGE", "MASK"),
        help="keep an image in the bank, or the part that is white in its mask; may be repeated",
    )
    add(
        "--pin-at",
        nargs="+",
        action="append",
        default=[],
        metavar=("TIME IMAGE", "MASK"),
        help="the same, from that time on",
    )
    add("--pin-prompt", metavar="TEXT", help="what the pinned images show (default: the prompt at their time)")
    add("--carry-bank", type=path, metavar="NAME.run", help="keep what that run's bank held, in a new shot")
    add("--carry-share", type=float, default=1.0, metavar="X", help="the best part of it to carry (default: all)")
    add("--carry-at", metavar="TIME", help="when what is carried enters the bank (default: at once)")


@dataclass(frozen=True)
class Direction:
    """What the options ask for, with the files that they name read and checked, and no model loaded."""

    models: ModelSpec
    video: VideoSpec
    cues: list[Cue]
    embeds: Tensor | None  # in the place of cues
    negative: str | Tensor | None
    start: Start | None
    stills: dict[Cue, np.ndarray]  # that their shots open on
    references: list[Reference]
    reference_text: str | None
    carried: tuple[Pin, ...]
    footage: VideoReader | None
    source: Restyle | None  # the same, with its strength

    @classmethod
    def read(cls, args: argparse.Namespace) -> "Direction":
        _check_together(args)
        run = Run.load(args.earlier) if args.earlier else None
        if run and args.branch_at is not None:
            run = run.until(parse_time(args.branch_at))
        elif run and args.retake is not None:
            run = run.retaken(parse_time(args.retake))
        models = options.model_spec(args, run.model_spec if run else None)
        backbone = models.backbone
        start: Start | None = run
        if args.start:
            start = read_frames(args.start, backbone.fps)
        elif args.start_latents:
            start = load_latents(args.start_latents)
        footage = VideoReader(args.source, backbone.fps) if args.source else None
        base = shaped_by(VideoSpec(backbone), start, footage)
        cues = [Cue(1, 0.0, args.prompt)] if args.prompt is not None else []
        cues = read_timeline(args.timeline) if args.timeline else cues
        carry_at = 0 if args.carry_at is None else parse_time(args.carry_at)
        strength = run.source.strength if run and run.source else Restyle.strength
        direction = cls(
            models,
            options.video_spec(args, backbone, base, args.seed),
            cues,
            read_embeds(args.prompt_embeds, backbone) if args.prompt_embeds else None,
            _negative(args, backbone),
            start,
            _stills(args.shot_image, cues, backbone),
            [_reference(0, files) for files in args.pin]
            + [_reference(parse_time(time), [*map(path, files)]) for time, *files in args.pin_at],
            args.pin_prompt,
            carry_bank(Run.load(args.carry_bank), args.carry_share, carry_at) if args.carry_bank else (),
            footage,
            Restyle(footage, strength if args.strength is None else args.strength) if footage else None,
        )
        prompts = direction.cues if direction.embeds is None else [Prompt(direction.embeds)]
        check_direction(direction.video, prompts, start, direction._pins(None), direction.source)
        return direction

    @property
    def needs_encoder(self) -> bool:
        return bool(self.stills or self.references or self.source) or not isinstance(self.start, Run | Tensor | None)

    def request(self) -> Request:
        """With every text encoded in one go."""
        words = self.video.backbone.shot_words
        wanted = (*(text for cue in self.cues for text in cue.texts(words)), self.negative, self.reference_text)
        texts = list(dict.fromkeys(text for text in wanted if isinstance(text, str)))
        embeds = dict(zip(texts, embed_texts(self.models, texts), strict=True))
        prompts = [replace(cue.prompt(embeds, words), image=self.stills.get(cue)) for cue in self.cues]
        return build_request(
            self.video,
            prompts if self.embeds is None else [Prompt(self.embeds)],
            self.start,
            self._pins(None if self.reference_text is None else embeds[self.reference_text]),
            negative=embeds[self.negative] if isinstance(self.negative, str) else self.negative,
            source=self.source,
            open_encoder=partial(open_encoder, self.models),
        )

    def _pins(self, embeds: Tensor | None) -> list[Pin | Reference]:
        return [*self.carried, *(replace(reference, embeds=embeds) for reference in self.references)]


def read_embeds(file: Path, backbone: Backbone, key: str = "prompt_embeds") -> Tensor:
    embeds = read_tensor(file, key)
    return embeds if isinstance(backbone, HeliosBackbone) else fit_embeds(embeds, WanShape.text_dim)


def _check_together(args: argparse.Namespace) -> None:
    if args.prompt is None and not (args.prompt_embeds or args.timeline or args.earlier):
        raise RecapError("Say what to make with --prompt, --timeline, --prompt-embeds or --continue.")
    if args.branch_at is not None and not args.earlier:
        raise RecapError("--branch-at needs a run to branch from: pass it to --continue.")
    if args.retake is not None and (not args.earlier or args.branch_at is not None):
        raise RecapError("--retake needs a run, passed to --continue, and no --branch-at.")
    if args.strength is not None and not args.source:
        raise RecapError("--strength says how far to stray from --source, and there is none.")
    if args.pin_prompt is not None and not (args.pin or args.pin_at):
        raise RecapError("--pin-prompt describes the images of --pin, and there are none.")
    if (args.carry_share != 1 or args.carry_at is not None) and not args.carry_bank:
        option = "--carry-share" if args.carry_at is None else "--carry-at"
        raise RecapError(f"{option} needs a run to carry from: pass it to --carry-bank.")
    if args.prompt_embeds and args.negative_prompt is not None:
        raise RecapError("With --prompt-embeds, the negative prompt goes in that file, as negative_prompt_embeds.")


def _negative(args: argparse.Namespace, backbone: Backbone) -> str | Tensor | None:
    if not backbone.guided:
        if args.negative_prompt is not None:
            raise RecapError(f"--negative-prompt does not apply to {backbone.name} at a guidance of 1.")
        return None
    if args.prompt_embeds:
        return read_embeds(args.prompt_embeds, backbone, "negative_prompt_embeds")
    return "" if args.negative_prompt is None and not args.earlier else args.negative_prompt


def _reference(seconds: float, files: list[Path]) -> Reference:
    if len(files) not in (1, 2):
        raise RecapError("--pin takes an image and at most one mask, and --pin-at a time first. Repeat them for more.")
    image, *mask = map(read_image, files)
    return Reference(masked(image, *mask) if mask else image, seconds=seconds)


def _stills(pairs: list[list[str]], cues: list[Cue], backbone: Backbone) -> dict[Cue, np.ndarray]:
    lines, stills = {backbone.block_at(cue.seconds): cue for cue in cues}, {}
    for time, file in pairs:
        if not (block := backbone.block_at(seconds := parse_time(time))):
            raise RecapError("The image that the video opens on goes to --start, not to --shot-image.")
        if block not in lines:
            raise RecapError(f"--shot-image needs a line of --timeline at {clock(seconds)}, and there is none.")
        if lines[block] in stills:
            raise RecapError(f"--shot-image gives two images for {clock(seconds)}. A shot opens on one.")
        stills[lines[block]] = read_image(path(file))
    return stills
