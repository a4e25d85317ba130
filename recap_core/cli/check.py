"""`recap check`."""

import argparse
import traceback
from dataclasses import replace
from pathlib import Path

import torch

from ..bench.checkup import check_run, describe_machine
from ..errors import RecapError
from ..files import atomic
from ..geometry import frames_for
from ..model.text import read_prompts
from ..presets import BACKBONES
from ..request import Prompt, Request
from . import options
from .outputs import add_overwrite_option, check_outputs

PROMPT = "A red fox trots through a snowy birch forest at dawn, in a steady tracking shot."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", type=options.path, default=Path("recap-check"), metavar="DIR", help="default: %(default)s")
    add("--seconds", type=float, default=5, metavar="S", help="default: %(default)s")
    add("--prompt-embeds", type=options.path, metavar="FILE", help="use these, and no text encoder")
    add_overwrite_option(parser)
    options.add_model_options(parser)
    options.add_memory_options(parser)
    options.add_novelty_options(parser)
    options.add_tuning_options(parser)


def run(args: argparse.Namespace) -> None:
    report, video = args.output / "report.txt", args.output / "video.mp4"
    check_outputs(report, video, overwrite=args.overwrite)
    lines: list[str] = []

    def say(line: str) -> None:
        lines.append(line.replace(str(Path.home()), "~"))  # the report is for strangers to read
        print(lines[-1], flush=True)

    try:
        for line in describe_machine(*options.device_and_dtype(args)):
            say(line)
        files = (f"{name} {path.name}" for name in ("checkpoint", "lora", "vae") if (path := getattr(args, name)))
        say(", ".join((f"backbone {args.backbone}", *files, f"flow {args.flow}")))
        draft, tuning = _draft(args), options.tuning(args)
        embeds = options.read_embeds(args.prompt_embeds) if args.prompt_embeds else None
        options.check_files(args)
        models = options.load_models(args, pictures=True, bank=draft.start_memory().bank is not None)
        request = replace(draft, prompts=(Prompt(_encode(args) if embeds is None else embeds),))
        for finding in check_run(models, request, tuning, video, args.overwrite):
            say(f"{'ok    ' if finding.passed else 'FAILED'} {finding.text}")
    except Exception as error:  # whatever goes wrong is what the report is for
        say(f"FAILED {error if isinstance(error, RecapError) else traceback.format_exc()}")
    with atomic(report) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8")
    if any(line.startswith("FAILED") for line in lines):
        raise RecapError(f"The check failed. Attach {report} to a bug report.")
    print(f"All is well. Watch {video} to be sure; the report is {report}.")


def _draft(args: argparse.Namespace) -> Request:
    backbone = BACKBONES[args.backbone]
    pictures, memory = frames_for(args.seconds), options.memory_settings(args)
    return Request((Prompt(torch.empty(0)),), pictures, *backbone.size, backbone=backbone, memory=memory)


def _encode(args: argparse.Namespace) -> torch.Tensor:
    known = BACKBONES[args.backbone].prompts
    return options.embed_texts(args, [min(read_prompts(known)) if known else PROMPT])[0]
