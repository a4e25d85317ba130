"""Which patches the admission rules pick in drawn scenes, as in docs/memories.md. From the project's folder:

python -m benchmarks.newcomers [--size 832x480] [--rules RULE...] [--raft WEIGHTS]
"""

import argparse
from itertools import product
from pathlib import Path

import torch

from recap_core.dino import load_dino
from recap_core.novelty.admission import ADMISSIONS, ScorerParts, open_admission
from recap_core.novelty.flow import Raft, fetch_raft, load_raft
from recap_core.novelty.scorer import NoveltySettings
from tests.newcomers import ARRIVALS, CAMERAS, LIGHTS, on_newcomer, scene, scores_of

FIRST_SEED = 200  # the rule's constants were chosen on seeds below 100


@torch.inference_mode()
def main(args: argparse.Namespace) -> None:
    parts = ScorerParts(lambda: Raft(load_raft(args.raft or fetch_raft())), load_dino, NoveltySettings())
    makers = {rule: open_admission(rule, parts) for rule in args.rules}
    width, height = map(int, args.size.split("x"))
    # Each arrival meets each camera and each light once.
    cases = [(ARRIVALS[a], CAMERAS[c], LIGHTS[(a + c) % 3]) for a, c in product(range(3), repeat=2)]
    for seed, (arrival, camera, light) in enumerate(cases + [(None, "still", light) for light in LIGHTS], FIRST_SEED):
        frames, cover = scene(arrival, camera, light, seed, (height, width))
        scores = {rule: scores_of(make(seed), frames) for rule, make in makers.items()}
        counts = (
            f"{rule} {on_newcomer(s, cover) if arrival else int(s.count_nonzero())}" for rule, s in scores.items()
        )
        meaning = "of the best 130 on the newcomer" if arrival else "fired"
        print(f"{arrival or 'nobody':9}{camera:6}{light:9}{meaning}: {', '.join(counts)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", default="832x480")
    parser.add_argument("--rules", nargs="+", choices=ADMISSIONS, default=["flow", "unseen"])
    parser.add_argument("--raft", type=Path)
    main(parser.parse_args())
