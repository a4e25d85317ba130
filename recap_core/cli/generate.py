"""`recap generate`."""

import argparse
import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import RecapError
from ..files.names import PARTIAL, RUN, free_names
from ..generate import generate
from ..job.seeds import parse_seeds
from ..journal import Journal
from ..latents import save_latents
from ..notes import notes
from ..presets import BACKBONES
from ..request import Models, Request, Tuning
from ..rollout import check_model
from ..sampling.block import Block
from ..sampling.fit import place
from . import helios, options
from .countdown import seconds_left
from .direction import Direction, add_direction_options
from .options import path
from .outputs import add_overwrite_option, check_mp4, check_outputs

log = logging.getLogger(__name__)

ADVICE = "To go on, pass that folder to --continue, with the same model, memory and novelty options."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_direction_options(parser)
    add = parser.add_argument_group("results").add_argument
    add("--output", type=path, metavar="FILE.mp4", help="default: recap.mp4, numbered if that is taken")
    add("--save-latents", type=path, metavar="FILE.latent", help="ComfyUI's Load Latent opens it")
    add("--save-trace", type=path, metavar="FILE", help="what the bank admitted and evicted")
    add("--save-run", type=path, metavar="NAME.run", help="keep the run, for --continue or --carry-bank")
    add_overwrite_option(parser)
    options.add_model_options(parser, [*BACKBONES, "helios"])
    options.add_memory_options(parser)
    options.add_novelty_options(parser)
    options.add_tuning_options(parser)
    helios.add_options(parser)


@dataclass(frozen=True)
class _Results:
    """Where one video's results go."""

    video: Path | None
    latents: Path | None
    trace: Path | None
    run: Path | None

    @classmethod
    def checked(cls, args: argparse.Namespace, tag: str) -> "_Results":
        check_mp4(args.output)
        if args.save_run and args.save_run.suffix != RUN:
            raise RecapError(f"--save-run names a folder that ends in {RUN}, not {args.save_run.name!r}.")
        names = (args.output, args.save_latents, args.save_trace, args.save_run)
        results = cls(*(name and name.parent / (name.stem + tag + name.suffix) for name in names))
        if not (results.video or results.latents):  # a name that no unfinished run is using either
            results = replace(results, video=free_names(Path(f"recap{tag}"), ".mp4", RUN, PARTIAL)[0])
        if results.run and results.run.exists():
            raise RecapError(f"{results.run} exists, and a run is never replaced. Choose another name.")
        inputs = (args.checkpoint, args.lora, args.vae, args.flow_weights, args.prompt_embeds, args.timeline)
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
    if helios.chosen(args):
        helios.run(args)
        return
    direction, tuning = Direction(args), options.tuning(args)
    draft = direction.draft()
    tags = {seed: f"-seed{seed}" for seed in parse_seeds(args.seeds)} if args.seeds is not None else {draft.seed: ""}
    takes = {seed: _Results.checked(args, tag) for seed, tag in tags.items()}

    pictures, bank = any(results.video for results in takes.values()), draft.start_memory().bank is not None
    options.check_files(args, vae=pictures or bank or bool(args.start or args.pin))
    models = options.load_models(args, pictures=pictures, bank=bank)
    place(models, draft, tuning)  # these two refuse what they can before the text encoder is loaded
    check_model(models, draft)
    request = direction.request()
    for seed, results in takes.items():
        _make(models, replace(request, seed=seed), tuning, results, args.overwrite)


def _make(models: Models, request: Request, tuning: Tuning, results: _Results, overwrite: bool) -> None:
    start = time.perf_counter()

    def report(block: Block) -> None:
        done = block.index + 1
        log.info("Block %d of %d, %.0f s to go", done, request.blocks, seconds_left(start, done, request.blocks))

    with Journal(results.stem, keep=results.run is not None, advice=ADVICE) as journal:
        for line in notes(request):
            log.info("%s", line)
        log.info("If this stops early, the finished part is in %s. %s", journal.folder, ADVICE)
        result = generate(
            models, request, results.video, tuning=tuning, on_block=report, journal=journal, overwrite=overwrite
        )
        if results.latents:
            save_latents(results.latents, result.latents)
        if results.trace:
            result.trace.save(results.trace)
    print(*filter(None, (results.video, results.latents, results.trace, results.run and journal.folder)), sep="\n")
