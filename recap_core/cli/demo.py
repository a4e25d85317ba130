"""`recap demo`."""

import argparse
from pathlib import Path

from ..errors import check_range
from ..memory.policy import BASELINE, MemorySettings
from ..mini.model import load_models
from ..mini.panels import NOTICE, VIDEO_SIZE, contact_sheet, video_frames
from ..mini.story import Story, Take, Verdict
from ..paths import atomic
from ..spec.seeds import MAX_SEED
from ..video.writer import VideoWriter
from .basics import path
from .outputs import add_overwrite_option, check_outputs

MAX_SEEDS = 1000
MEMORIES = {"without RECAP": BASELINE, "with RECAP": MemorySettings()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", type=path, default="recap-demo", metavar="DIR", help="default: %(default)s")
    add("--seed", type=int, default=0, metavar="N", help="the seed that is filmed (default: %(default)s)")
    add("--seeds", type=int, default=1, metavar="N", help="measure this many, from --seed on (default: %(default)s)")
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    check_range("--seeds", args.seeds, 1, MAX_SEEDS)
    check_range("--seed", args.seed, 0, MAX_SEED - args.seeds + 1)
    video, image = args.output / "demo.mp4", args.output / "demo.png"
    check_outputs(video, image, overwrite=args.overwrite)

    print(NOTICE, "A ball appears, leaves for five attention windows, and returns.\n", sep="\n", flush=True)
    models = load_models()
    verdicts: dict[str, list[Verdict]] = {name: [] for name in MEMORIES}
    for seed in range(args.seed, args.seed + args.seeds):
        story, takes = Story.for_seed(seed), []
        for name, memory in MEMORIES.items():
            takes.append(story.film(models, seed, memory))
            verdicts[name].append(takes[-1].verdict)
            print(f"Seed {seed}, {name + ':':<14} {takes[-1].verdict}", flush=True)
        if seed == args.seed:
            _save(story, takes, video, image, args.overwrite)

    print(f"\n{f'Of {args.seeds}':<14} Returned alike  Present in its shots  Absent from the others  Different looks")
    for name, found in verdicts.items():
        alike, present, gone = (sum(getattr(v, fact) for v in found) for fact in ("alike", "present", "gone"))
        print(f"{name:<14} {alike:>14} {present:>21} {gone:>23} {len({v.first for v in found} - {None}):>16}")
    print("", video, image, sep="\n")


def _save(story: Story, takes: list[Take], video: Path, image: Path, overwrite: bool) -> None:
    with VideoWriter(video, *VIDEO_SIZE, overwrite=overwrite) as writer:
        for pixels in video_frames(story, *takes):
            writer.write(pixels[None])
    with atomic(image) as scratch:
        contact_sheet(story, *takes).save(scratch, "PNG")
