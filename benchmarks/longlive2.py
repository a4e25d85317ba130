"""LongLive 2.0 at 1280x704: what each card holds and moves, by count, and on request the time of a block.

python -m benchmarks.longlive2 [--time cuda]
"""

import argparse
from dataclasses import replace

import torch

from recap_core.bench.count import count_block
from recap_core.bench.timing import Stopwatch
from recap_core.memory.policy import BASELINE
from recap_core.presets import LONGLIVE_2
from recap_core.request import Tuning
from recap_core.sampling.fit import Needs, fit
from tests.longlive2.real_size import TAKEN, RealSize

# Gigabytes, fp8 weights, and the tiny decoder.
CARDS = [
    (40, False, False),
    (24, False, False),
    (24, True, True),
    (16, True, False),
    (16, True, True),
    (12, True, True),
]


def count() -> None:
    print("card  fp8    tiny   layers in RAM  GB: weights   peak  in RAM  copied")
    for gigabytes, fp8, tiny in CARDS:
        workload, free = RealSize(fp8=fp8, tiny=tiny), gigabytes * 1e9 - TAKEN
        counts = count_block(workload, card_bytes=free)
        needs = Needs.of(workload.models(torch.device("meta"), torch.bfloat16), workload.request().video)
        plan = fit(needs, free - counts.weight_bytes, Tuning())
        sizes = counts.weight_bytes, counts.peak_bytes, needs.in_ram(plan) - needs.latents, counts.moved.total()
        print(f"{gigabytes:<6}{fp8!s:<7}{tiny!s:<7}{plan.cache_layers:<18}", *(f"{x / 1e9:7.1f}" for x in sizes))
        print("      TFLOP:", {stage: round(flops / 1e12, 1) for stage, flops in counts.flops.items() if flops})


def time(workload: RealSize, device: torch.device) -> None:
    models, watch = workload.models(device, torch.bfloat16), Stopwatch(device, blocks=4, warm_up=3)
    for name, request in (("RECAP", workload.request()), ("baseline", workload.request(BASELINE))):
        timing = watch.rollout(models, request, Tuning())
        rate = LONGLIVE_2.block_seconds * LONGLIVE_2.fps / timing.ms_per_block * 1000
        print(f"{name}: {timing.ms_per_block:.0f} ms a block, {rate:.1f} frames a second")
        print("      ms:", {stage: round(ms) for stage, ms in timing.stages.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=torch.device, metavar="DEVICE", help="time it with random weights instead")
    parser.add_argument("--toy", action="store_true", help="a rehearsal at a tiny size")
    args = parser.parse_args()
    toy = RealSize(64, 64, replace(RealSize().shape, dim=128, ffn_dim=128, layers=1), decoder_width=8)
    time(toy if args.toy else RealSize(), args.time) if args.time else count()
