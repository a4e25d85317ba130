"""`recap sweep`."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from functools import partial

from ..errors import RecapError, check_range, require
from ..evaluate.figures import VERSION
from ..evaluate.focus import Focus
from ..evaluate.load import MeasureSpec, load_instruments
from ..evaluate.measure import check_size
from ..job.load import check_files
from ..spec.models import ModelSpec
from ..spec.seeds import parse_seeds
from ..sweep import cluster, vbench
from ..sweep.digests import digest, folder_or_name
from ..sweep.jobs import check_scorers, check_script, make_jobs
from ..sweep.prompts import read_scripts
from ..sweep.results import FILES, REPORT, Results
from ..sweep.store import Take, plan
from ..sweep.worker import Outcome, Worker
from . import basics, evaluate
from .outputs import add_overwrite_option, check_outputs
from .progress import progress_bar
from .settings import add_setting_options, parse_settings
from .studies import DEFAULT, STUDIES, Study, study_on

log = logging.getLogger(__name__)

MOST_VIDEOS = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompts", type=basics.path, metavar="PROMPTS", help="a text file with one on each line, or VBench's JSON")
    add("--output", type=basics.path, required=True, metavar="DIR", help="the same command again goes on from there")
    add("--study", choices=STUDIES, help=f"one of the paper's, on its backbone (default, with no --setting: {DEFAULT})")
    add("--setting", action="append", default=[], metavar="NAME=FLAGS", help='such as "weak=--sink-strength 2"')
    add("--seeds", default="0-4", metavar="LIST", help="such as 1,5,10-12 (default: %(default)s)")
    add("--ray", metavar="ADDRESS", help="run on this Ray cluster")
    add("--workers", type=int, metavar="N", help="on Ray (default: one for each GPU, or else for each machine)")
    add("--vbench", action="store_true", help="also lay the videos out for VBench-Long")
    add_overwrite_option(parser)
    evaluate.add_identity_options(parser)
    add_setting_options(parser)


def run(args: argparse.Namespace) -> None:
    focus, study = evaluate.focus(args), _study(args)
    takes = _plan(args, study, focus)
    require("scipy")
    # An earlier sweep's tables can be made again from its videos, so they need no --overwrite.
    ours = any(args.output.glob("videos/*/*.trace"))
    check_outputs(*(args.output / name for name in FILES), overwrite=args.overwrite or ours)

    measuring = evaluate.measure_spec(args)
    instruments = load_instruments(measuring)
    models = instruments.names()
    method = digest(VERSION, _deciding(measuring, args), [name is not None for name in models.values()])
    todo = [take for take in takes if take.findings(method) is None]
    check_scorers(todo)
    log.info("%d videos, of which %d are done.", len(takes), len(takes) - len(todo))
    try:
        if todo:
            elsewhere = partial(load_instruments, measuring)
            worker = Worker(elsewhere if args.ray else lambda: instruments, models)
            with progress_bar(len(todo), "video") as bar:
                for take, outcome in _work(args, worker, todo, focus):
                    take.save(method, outcome)
                    bar.update()
    finally:
        results = Results(args.output, takes, method, models, study.published)
        if results.done:
            results.write()
    print(results.table(), args.output / REPORT, sep="\n\n")
    if args.vbench:
        print("\nRun these in VBench's checkout and environment, then this command again to read the scores:")
        for column in results.columns:
            print(vbench.Export(args.output, [take for take, _ in column.findings]).write())


def _deciding(measuring: MeasureSpec, args: argparse.Namespace) -> dict[str, object]:
    """All that decides the figures of a video."""
    flow = measuring.flow
    facts = {"flow": flow.method, "flow_weights": flow.weights, "flow_iterations": flow.iterations}
    focus = {"box": args.box, "mask": args.mask, "reappearance": args.reappearance}
    return {**facts, **focus, "identity_model": folder_or_name(measuring.identity)}


def _study(args: argparse.Namespace) -> Study:
    if args.setting and not args.study:
        return Study(args.backbone or ModelSpec.backbone.name, {})
    study = study_on(name := args.study or DEFAULT, args.backbone)
    if args.checkpoint and not args.backbone and (study.backbone != ModelSpec.backbone.name or name == "backbones"):
        raise RecapError(
            f"The study {name} chooses its own backbone, and --checkpoint may be another's. "
            f"Say whose it is, as in --backbone {study.backbone}."
        )
    return study


def _plan(args: argparse.Namespace, study: Study, focus: Focus) -> list[Take]:
    """Every video, checked as far as can be without a model."""
    common = argparse.Namespace(**vars(args) | {"backbone": study.backbone})
    scripts, settings = read_scripts(args.prompts), parse_settings(_flags_by_name(study, args.setting), common)
    seeds = parse_seeds(args.seeds)
    check_range("The number of videos", len(scripts) * len(seeds) * len(settings), 1, MOST_VIDEOS)
    if args.workers is not None:
        check_range("--workers", args.workers, 1, 10_000)
        if args.ray is None:
            raise RecapError("--workers counts Ray's workers, so it needs --ray.")
    if args.vbench:
        vbench.check_names(scripts)
    for setting in settings:
        check_files(setting.models)
        check_size(*setting.video.size, focus)
        for script in scripts:
            check_script(setting, script)
    return plan(args.output, settings, scripts, seeds)


def _flags_by_name(study: Study, added: Sequence[str]) -> dict[str, str]:
    flags = dict(study.settings)
    for text in added:
        name, equals, own = (part.strip() for part in text.partition("="))
        if not name or not equals or name.startswith("--"):
            raise RecapError(f'--setting takes a name and flags, such as "weak=--sink-strength 2", not {text!r}.')
        if name in flags:
            raise RecapError(f"Two settings are both named {name!r}.")
        flags[name] = own
    return flags


def _work(
    args: argparse.Namespace, worker: Worker, takes: Sequence[Take], focus: Focus
) -> Iterator[tuple[Take, Outcome]]:
    if args.ray is None:
        worker.start()
        yield from ((take, worker.run(job)) for take, job in make_jobs(takes, focus))
    else:
        with cluster.connect(args.ray) as ray:
            yield from cluster.run_on_cluster(ray, worker, make_jobs(takes, focus), args.workers)
