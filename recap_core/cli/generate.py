"""`recap generate`."""

import argparse
import logging
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from ..chain.sound import check_sound
from ..chain.splice import add_sound
from ..errors import RecapError
from ..generate import generate
from ..job.load import check_files, load_models
from ..journal import Journal
from ..latents import save_latents
from ..notes import notes
from ..paths import PARTIAL, RUN, free_names
from ..presets import HeliosBackbone
from ..request import Request, Tuning
from ..rollout import AnyModels, check_models
from ..runs import Run
from ..spec.models import ModelSpec
from ..spec.seeds import parse_seeds
from ..video.reader import VideoReader
from . import options
from .basics import path
from .direction import Direction, add_direction_options
from .outputs import add_overwrite_option, check_mp4, check_outputs
from .progress import progress_bar

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_direction_options(parser)
    options.add_video_options(parser)
    add = parser.add_argument_group("results").add_argument
    add("--output", type=path, metavar="FILE.mp4", help="default: recap.mp4 or helios.mp4, numbered if taken")
    add("--save-latents", type=path, metavar="FILE.latent", help="ComfyUI's Load Latent opens it")
    add("--save-trace", type=path, metavar="FILE", help="what the bank admitted and evicted")
    add("--save-run", type=path, metavar="NAME.run", help="keep the run, for --continue or --carry-bank")
    add_overwrite_option(parser)
    options.add_model_options(parser)
    options.add_tuning_options(parser)


@dataclass(frozen=True)
class _Results:
    """Where one video's results go."""

    video: Path | None
    latents: Path | None
    trace: Path | None
    run: Path | None

    @classmethod
    def checked(cls, args: argparse.Namespace, models: ModelSpec, tag: str) -> "_Results":
        check_mp4(args.output)
        helios = isinstance(models.backbone, HeliosBackbone)
        if helios and args.save_latents:
            raise RecapError("--save-latents does not apply to Helios, whose latents no stock VAE decodes as one clip.")
        if args.save_run and args.save_run.suffix != RUN:
            raise RecapError(f"--save-run names a folder that ends in {RUN}, not {args.save_run.name!r}.")
        names = (args.output, args.save_latents, args.save_trace, args.save_run)
        results = cls(*(name and name.parent / (name.stem + tag + name.suffix) for name in names))
        if not (results.video or results.latents):  # a name that no unfinished run is using either
            stem = Path(("helios" if helios else "recap") + tag)
            results = replace(results, video=free_names(stem, ".mp4", RUN, PARTIAL)[0])
        if results.run and results.run.exists():
            raise RecapError(f"{results.run} exists, and a run is never replaced. Choose another name.")
        inputs = (
            models.checkpoint,
            *models.loras,
            models.vae,
            models.scorer.flow.weights,
            args.prompt_embeds,
            args.timeline,
            args.source,
        )
        check_outputs(
            results.video, results.latents, results.trace, results.run, overwrite=args.overwrite, inputs=inputs
        )
        results._check_clear_of_journal()
        return results

    @property
    def stem(self) -> Path:
        """What the journal is named after."""
        return next(filter(None, (self.run, self.video, self.latents))).with_suffix("")

    def _check_clear_of_journal(self) -> None:
        folder, partial = (path.resolve() for path in free_names(self.stem, RUN, PARTIAL))
        for result in filter(None, (self.video, self.latents, self.trace)):
            if result.resolve() == partial or (self.run is None and result.resolve().is_relative_to(folder)):
                raise RecapError(f"{result} is where the journal works, and would be deleted. Choose another name.")


def run(args: argparse.Namespace) -> None:
    direction, tuning = Direction.read(args), options.tuning(args)
    spec, video = direction.models, direction.video
    tags = {seed: f"-seed{seed}" for seed in parse_seeds(args.seeds)} if args.seeds is not None else {video.seed: ""}
    takes = {seed: _Results.checked(args, spec, tag) for seed, tag in tags.items()}

    if direction.footage:
        check_sound(direction.footage, Fraction(video.frames, video.backbone.fps))
    if direction.needs_encoder:
        check_files(spec)
    models = load_models(spec, decoder=any(results.video for results in takes.values()), scorer=video.has_bank)
    past = direction.start.past if isinstance(direction.start, Run) else None
    check_models(models, video, tuning, past)  # before the text encoder is loaded
    request = direction.request()
    for line in options.idle_options(args, spec.scorer if video.has_bank else None):
        log.warning("%s", line)
    for seed, results in takes.items():
        _make(models, replace(request, seed=seed), tuning, results, args.overwrite, direction.footage)


def _advice(request: Request, sound: VideoReader | None) -> str:
    """A journal holds neither the sound, nor the shots that a retake has yet to reach."""
    if request.past and len(request.past.blocks) > request.past.resumes:
        return f"To go on, run this command again: the later shots are in {request.past.name}."
    return f"To go on, pass that folder to --continue{', with the same --source for its sound' if sound else ''}."


def _make(
    models: AnyModels, request: Request, tuning: Tuning, results: _Results, overwrite: bool, sound: VideoReader | None
) -> None:
    advice = _advice(request, sound)
    with Journal(results.stem, keep=results.run is not None, advice=advice) as journal:
        for line in notes(request):
            log.info("%s", line)
        log.info("If this stops early, the finished part is in %s. %s", journal.folder, advice)
        with progress_bar(request.blocks, "block") as bar:
            result = generate(
                models,
                request,
                results.video,
                tuning=tuning,
                on_block=lambda block: bar.update(),
                journal=journal,
                overwrite=overwrite,
            )
        if sound and results.video:
            add_sound(results.video, sound)
        if results.latents:
            save_latents(results.latents, result.latents)
        if results.trace:
            result.trace.save(results.trace)
    print(*filter(None, (results.video, results.latents, results.trace, results.run and journal.folder)), sep="\n")
