"""The figures of docs/memories.md and benchmarks/README.md. From the project's folder:

python -m benchmarks.memories cost
python -m benchmarks.memories scoring CLIP [--raft WEIGHTS]
python -m benchmarks.memories reappearance [--seeds N] [--rules RULE...]
"""

import argparse
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import fmean

import torch

from recap_core.dino import load_dino
from recap_core.geometry import Grid, frames_in
from recap_core.memory import POLICIES, MemorySettings
from recap_core.memory.policy import BASELINE
from recap_core.mini.model import load_models
from recap_core.mini.story import Story
from recap_core.model.cache import KVCache
from recap_core.model.skeleton import WanShape
from recap_core.novelty.admission import ADMISSIONS, ScorerParts, open_admission
from recap_core.novelty.flow import Raft, dis, fetch_raft, load_raft
from recap_core.novelty.scorer import NoveltySettings
from recap_core.presets import BACKBONES, MINI, SELF_FORCING
from recap_core.request import Models, Prompt, Request
from recap_core.rollout import rollout
from recap_core.video.reader import VideoReader
from recap_core.visual.inspect import score_frames
from tests import golden_cases as golden

# A twelfth of the real width and of the real tokens, which keeps self-attention in proportion to the linear layers.
SHAPE, WIDTH, HEIGHT = WanShape(dim=128, ffn_dim=747, layers=4), 208, 160
WARM, TIMED = 7, 8  # in threes of latent frames: until every window is full, and after
BANK_TOKENS = 16


def cpu_seconds(runs: Mapping[str, Iterator[object]], warm: int, timed: int) -> dict[str, float]:
    """The mean CPU time of a step of each run. They take turns, so a busy machine slows all alike."""
    spent = dict.fromkeys(runs, 0.0)
    for step in range(warm + timed):
        for name, run in runs.items():
            start = time.process_time()
            next(run)
            spent[name] += (time.process_time() - start) * (step >= warm) / timed
    return spent


def threes(models: Models, request: Request) -> Iterator[object]:
    """The rollout at the small size, three latent frames to a step, with no decoding or scoring."""
    request = replace(request, width=WIDTH, height=HEIGHT, pictures=frames_in(3 * (WARM + TIMED + 1)))
    scores = golden.draw("scores", request.latent_frames, request.grid.rows, request.grid.cols)
    stride = 3 // request.backbone.block
    return islice(rollout(models, replace(request, scores=scores)), stride - 1, None, stride)


def cost(args: argparse.Namespace) -> None:
    plain = Request((Prompt(golden.embeds()),), memory=BASELINE)
    requests = {name: replace(plain, memory=replace(BASELINE, policy=name)) for name in POLICIES if name != "recap"}
    for backbone in BACKBONES.values():
        if backbone.size == SELF_FORCING.size:
            requests[backbone.name] = replace(plain, backbone=backbone)
            requests[f"{backbone.name} with RECAP"] = replace(plain, backbone=backbone, memory=MemorySettings())
    models, real = Models(golden.transformer(shape=SHAPE)), WanShape()
    spent = cpu_seconds({name: threes(models, request) for name, request in requests.items()}, WARM, TIMED)
    for name, request in requests.items():
        size = real.layers * KVCache.bytes_per_layer(real, request.start_memory().capacity, torch.bfloat16)
        ratio = spent[name] / spent[SELF_FORCING.name]
        print(f"{name:36} {size / 1e9:5.1f} GB {1000 * spent[name]:5.0f} ms {ratio:5.2f}")


def scoring(args: argparse.Namespace) -> None:
    parts = ScorerParts(lambda: Raft(load_raft(args.raft or fetch_raft())), load_dino, NoveltySettings())
    frames = list(islice(VideoReader(args.clip), frames_in(9)))
    runs = {rule: score_frames(frames, open_admission(rule, parts)(0), golden.CPU) for rule in ADMISSIONS}
    for rule, seconds in cpu_seconds(runs, 1, 2).items():
        print(f"{rule:8} {seconds:6.3f} s a block at {frames[0].shape[1]}x{frames[0].shape[0]}")


def reappearance(args: argparse.Namespace) -> None:
    models, dino = load_models(), cache(load_dino)
    for rule in args.rules:
        memory = MemorySettings(bank_frames=0 if rule == "none" else BANK_TOKENS / Grid.of(*MINI.size).tokens)
        verdicts = []
        for seed in range(args.seeds):
            parts = ScorerParts(lambda: dis, dino, NoveltySettings())
            scorer = open_admission(rule, parts) if memory.bank_frames else None
            verdicts.append(Story.for_seed(seed).film(replace(models, scorer=scorer), seed, memory).verdict)
        alike, present, gone = (sum(getattr(v, fact) for v in verdicts) for fact in ("alike", "present", "gone"))
        distance = fmean(verdict.distance for verdict in verdicts)
        print(f"{rule:8} {alike=} {present=} {gone=} {distance=:.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(required=True)
    commands.add_parser("cost").set_defaults(run=cost)
    command = commands.add_parser("scoring")
    command.add_argument("clip", type=Path)
    command.add_argument("--raft", type=Path)
    command.set_defaults(run=scoring)
    command = commands.add_parser("reappearance")
    command.add_argument("--seeds", type=int, default=24)
    command.add_argument("--rules", nargs="+", choices=["none", *ADMISSIONS], default=["none", *ADMISSIONS])
    command.set_defaults(run=reappearance)
    arguments = parser.parse_args()
    arguments.run(arguments)
