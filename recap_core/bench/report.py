"""Running the benchmark's rows for one workload."""

import logging
from dataclasses import asdict, replace
from typing import Any

import torch

from ..devices import release_memory
from ..memory.policy import BASELINE
from ..request import Tuning
from .comparisons import decoder_over_diffusers
from .count import count_block
from .timing import Stopwatch, Timing, share_outside_matrices
from .workload import Workload

log = logging.getLogger(__name__)

BLOCKS_PER_MINUTE = 80
FEW_BLOCKS = 4  # for the rows that are slow, or grow with the length
RESIDENT = Tuning(cache_in_ram=False, decoder_in_ram=False)
SMALL_CARD = Tuning(cache_in_ram=True, decoder_in_ram=True)


def measure(workload: Workload, watch: Stopwatch, dtype: torch.dtype) -> dict[str, Any]:
    device, request = watch.device, workload.request()
    brief = replace(watch, blocks=min(watch.blocks, FEW_BLOCKS))
    models = workload.models(device, dtype)
    assert models.decoder is not None
    runs: dict[str, Timing] = {}
    skipped: dict[str, str] = {}

    def run(name: str, timer: Any, *arguments: Any) -> None:
        log.info("%dx%d: %s", workload.width, workload.height, name)
        try:
            runs[name] = timer(models, *arguments)
        except torch.OutOfMemoryError:
            skipped[name] = "out of memory"
        release_memory(device)

    roomy = replace(RESIDENT, free_bytes=float("inf"))  # let the device, not the estimate, say no
    run("recap", watch.rollout, request, roomy)
    run("baseline", watch.rollout, workload.request(BASELINE), roomy)
    run("plain", brief.plain, request)
    if device.type == "cuda":
        run("small card", brief.rollout, request, SMALL_CARD)
    outside = None
    if device.type == "cpu":
        outside = share_outside_matrices(
            models, replace(request, scores=torch.ones(request.latent_frames, *asdict(request.grid).values()))
        )
    decoder = decoder_over_diffusers(models.decoder, workload, watch, dtype)
    del models
    models = workload.models(device, dtype, lossy=True)
    run("lossy", watch.rollout, request, roomy)

    counts = count_block(workload, RESIDENT)
    return {
        "workload": asdict(workload),
        "measured": {
            "runs": {name: _row(timing, counts.flops if name == "recap" else {}) for name, timing in runs.items()},
            "skipped": skipped,
            "recap_over_baseline": _ratio(runs, "recap", "baseline"),
            "recap_over_plain": _ratio(runs, "recap", "plain"),
            "transformer_share_outside_matrices": outside,
            "decoder_over_diffusers": decoder,
        },
        "counted": {
            "tflop_per_block": sum(counts.flops.values()) / 1e12,
            "operator_calls_per_block": sum(counts.calls.values()),
            "peak_gb": counts.peak_bytes / 1e9,
            "peak_gb_small_card": count_block(workload, SMALL_CARD).peak_bytes / 1e9,
        },
    }


def _row(timing: Timing, flops: dict[str, int]) -> dict[str, Any]:
    return {
        "ms_per_block": timing.ms_per_block,
        "seconds_per_minute": timing.ms_per_block * BLOCKS_PER_MINUTE / 1000,
        "peak_gb": timing.peak_bytes and timing.peak_bytes / 1e9,
        "stages": {
            stage: {"ms_per_block": ms, "tflops": flops[stage] / ms / 1e9 if flops.get(stage) else None}
            for stage, ms in timing.stages.items()
        },
    }


def _ratio(runs: dict[str, Timing], name: str, over: str) -> float | None:
    return runs[name].ms_per_block / runs[over].ms_per_block if name in runs and over in runs else None
