"""CPU time of the decoder and of RAFT, over those of another checkout.

    python -m benchmarks.decoder --against ../older-checkout [--size 208x128] [--dtype bfloat16]

Both run in one process, in turns, on the same random weights at the full width. The least of the rounds is taken.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import torch

from recap_core.bench.workload import random_raft, random_weights
from recap_core.devices import DTYPES
from recap_core.vae.wan import WanDecoder

CPU = torch.device("cpu")
OURS, THEIRS = "recap_core", "other_checkout"


def compare(what: str, start: Callable[[str], Callable[[], torch.Tensor]], rounds: int) -> None:
    calls = {package: start(package) for package in (OURS, THEIRS)}
    least, results = dict.fromkeys(calls, float("inf")), {}
    for _ in range(rounds):
        for package, call in calls.items():
            began = time.process_time()
            results[package] = call().float()
            least[package] = min(least[package], time.process_time() - began)
    apart = (results[OURS] - results[THEIRS]).abs().max()
    print(
        f"{what}: {least[OURS]:.2f} s over {least[THEIRS]:.2f} s = {least[OURS] / least[THEIRS]:.2f}, "
        f"results at most {apart:.2g} apart"
    )


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--size", default="208x128", metavar="WxH")
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    spec = spec_from_file_location(THEIRS, args.against / OURS / "__init__.py")
    assert spec is not None
    sys.modules[THEIRS] = module_from_spec(spec)
    width, height = map(int, args.size.split("x"))
    torch.manual_seed(0)
    weights, latent = random_weights(WanDecoder), torch.randn(16, 1, height // 8, width // 8)
    raft, frames = random_raft(CPU).model, torch.randint(256, (13, 480, 832, 3), dtype=torch.uint8)

    def decoding(package: str) -> Callable[[], torch.Tensor]:
        module = import_module(f"{package}.vae.stream")
        stream = module.DecoderStream(module.build_decoder(weights, CPU, DTYPES[args.dtype]))
        stream(latent)
        return partial(stream, latent)

    def scoring(package: str) -> Callable[[], torch.Tensor]:
        flow = import_module(f"{package}.novelty.flow").Raft(raft)
        scorer = import_module(f"{package}.novelty.scorer").flow_scorers(flow)(0)
        scorer(frames[:1])
        return partial(scorer, frames[1:])

    compare(f"Decoding a latent frame at {args.size} in {args.dtype}", decoding, args.rounds)
    compare("Scoring a block at 832x480 with RAFT-small", scoring, args.rounds)


if __name__ == "__main__":
    main()
