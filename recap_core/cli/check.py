"""`recap check`."""

import argparse
import traceback
from pathlib import Path

import torch

from ..bench.checkup import check_run, describe_machine
from ..devices import device_and_dtype
from ..errors import RecapError
from ..job.build import build_request
from ..job.load import embed_texts, load_models
from ..model.text import read_prompts
from ..paths import atomic
from ..request import Prompt
from ..spec.models import ModelSpec
from ..spec.video import VideoSpec
from . import basics, options
from .direction import read_embeds
from .outputs import add_overwrite_option, check_outputs

PROMPT = "A red fox trots through a snowy birch forest at dawn, in a steady tracking shot."
SECONDS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", type=basics.path, default=Path("recap-check"), metavar="DIR", help="default: %(default)s")
    add("--prompt-embeds", type=basics.path, metavar="FILE", help="use these, and no text encoder")
    add_overwrite_option(parser)
    options.add_model_options(parser)
    options.add_video_options(parser, SECONDS)
    options.add_tuning_options(parser)


def run(args: argparse.Namespace) -> None:
    report, video = args.output / "report.txt", args.output / "video.mp4"
    check_outputs(report, video, overwrite=args.overwrite)
    lines: list[str] = []

    def say(line: str) -> None:
        lines.append(line.replace(str(Path.home()), "~"))  # the report is for strangers to read
        print(lines[-1], flush=True)

    try:
        for line in describe_machine(*device_and_dtype(args.device, args.dtype)):
            say(line)
        spec, tuning = options.model_spec(args), options.tuning(args)
        files = (file.name for file in (spec.checkpoint, *spec.loras, spec.vae) if file)
        say(", ".join((f"backbone {spec.backbone.name}", *files, f"flow {spec.scorer.flow.method}")))
        wanted = options.video_spec(args, spec.backbone, VideoSpec(spec.backbone, SECONDS))
        embeds = read_embeds(args.prompt_embeds, spec.backbone) if args.prompt_embeds else None
        models = load_models(spec, scorer=wanted.has_bank)
        negative = embed_texts(spec, [""])[0] if spec.backbone.guided else None
        request = build_request(wanted, [Prompt(_encode(spec) if embeds is None else embeds)], negative=negative)
        for finding in check_run(models, request, tuning, video, args.overwrite):
            say(f"{'ok    ' if finding.passed else 'FAILED'} {finding.text}")
    except Exception as error:  # whatever goes wrong is what the report is for
        say(f"FAILED {error if isinstance(error, RecapError) else traceback.format_exc()}")
    with atomic(report) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8")
    if any(line.startswith("FAILED") for line in lines):
        raise RecapError(f"The check failed. Attach {report} to a bug report.")
    print(f"All is well. Watch {video} to be sure; the report is {report}.")


def _encode(spec: ModelSpec) -> torch.Tensor:
    known = spec.backbone.prompts
    return embed_texts(spec, [min(read_prompts(known)) if known else PROMPT])[0]
