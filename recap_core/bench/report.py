"""Running the benchmark's rows for one workload."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import torch

from ..devices import release_memory
from ..errors import RecapError
from ..memory.policy import BASELINE
from ..model.backends import choose_backend
from ..model.kernels import twin
from ..request import Models, Tuning
from .comparisons import decoder_over_diffusers
from .count import count_block
from .timing import Stopwatch, Timing, share_outside_matrices
from .workload import Workload

log = logging.getLogger(__name__)

BLOCKS_PER_MINUTE = 80
FEW_BLOCKS = 4  # for the rows that are slow, or grow with the length
RESIDENT = Tuning(cache_in_ram=False, decoder_in_ram=False)
ALL_IN_RAM = Tuning(cache_in_ram=True, decoder_in_ram=True)
SMALL_CARD = 7.3e9  # bytes that an 8 GB card has free


def measure(workload: Workload, watch: Stopwatch, dtype: torch.dtype, attention: str) -> dict[str, Any]:
    """`attention` is that of the lossy row."""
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
        except RecapError as refusal:
            skipped[name] = str(refusal)
        release_memory(device)

    counts = count_block(workload, RESIDENT)
    roomy = replace(RESIDENT, free_bytes=float("inf"))  # let the device, not the estimate, say no
    run("recap", watch.rollout, request, roomy)
    run("baseline", watch.rollout, workload.request(BASELINE), roomy)
    run("plain", brief.plain, request)
    if device.type == "cuda":
        with _at_most(SMALL_CARD, device):
            run("in 7.3 GB", watch.rollout, request, Tuning(free_bytes=SMALL_CARD - counts.weight_bytes))
        run("all in RAM", brief.rollout, request, ALL_IN_RAM)
        if device not in twin.failures:
            twin.failures[device] = "switched off"
            run("without Triton", brief.rollout, request, roomy)
            del twin.failures[device]
    outside = None
    if device.type == "cpu":
        outside = share_outside_matrices(
            models, replace(request, scores=torch.ones(request.latent_frames, *asdict(request.grid).values()))
        )
    decoder = decoder_over_diffusers(models.decoder, workload, watch, dtype)
    del models
    models = _with_attention(workload.models(device, dtype, lossy=True), attention)
    run("lossy", watch.rollout, request, roomy)

    return {
        "workload": asdict(workload),
        "measured": {
            "runs": {name: _row(timing, counts.flops if name == "recap" else {}) for name, timing in runs.items()},
            "skipped": skipped,
            "recap_over_baseline": _ratio(runs, "recap", "baseline"),
            "in_7.3_gb_over_resident": _ratio(runs, "in 7.3 GB", "recap"),
            "lossy_attention": choose_backend(device, dtype, attention, True),
            "triton_failure": twin.failures.get(device),
            "recap_over_plain": _ratio(runs, "recap", "plain"),
            "transformer_share_outside_matrices": outside,
            "decoder_over_diffusers": decoder,
        },
        "counted": {
            "tflop_per_block": sum(counts.flops.values()) / 1e12,
            "operator_calls_per_block": sum(counts.calls.values()),
            "peak_gb": counts.peak_bytes / 1e9,
            **_count_small_card(workload),
        },
    }


def _count_small_card(workload: Workload) -> dict[str, float]:
    try:
        counts = count_block(workload, card_bytes=SMALL_CARD)
    except RecapError:  # it does not fit
        return {}
    return {"peak_gb_in_7.3_gb": counts.peak_bytes / 1e9, "bus_gb_per_block_in_7.3_gb": counts.moved.total() / 1e9}


def _with_attention(models: Models, attention: str) -> Models:
    return replace(models, transformer=replace(models.transformer, attention=attention))


@contextmanager
def _at_most(limit: float, device: torch.device) -> Iterator[None]:
    """Have this process's allocator fail where that of a smaller card would."""
    torch.cuda.set_per_process_memory_fraction(min(1.0, limit / torch.cuda.mem_get_info(device)[1]), device)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)


def _row(timing: Timing, flops: dict[str, int]) -> dict[str, Any]:
    return {
        "ms_per_block": timing.ms_per_block,
        "seconds_per_minute": timing.ms_per_block * BLOCKS_PER_MINUTE / 1000,
        "peak_gb": timing.peak_bytes and timing.peak_bytes[0] / 1e9,
        "reserved_gb": timing.peak_bytes and timing.peak_bytes[1] / 1e9,
        "stages": {
            stage: {"ms_per_block": ms, "tflops": flops[stage] / ms / 1e9 if flops.get(stage) else None}
            for stage, ms in timing.stages.items()
        },
    }


def _ratio(runs: dict[str, Timing], name: str, over: str) -> float | None:
    return runs[name].ms_per_block / runs[over].ms_per_block if name in runs and over in runs else None
