"""Timing blocks, stage by stage."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import torch
from torch import Tensor

from ..devices import synchronize
from ..novelty.scorer import FlowScorer, NoveltySettings
from ..request import Models, Request, Tuning
from ..rollout import rollout
from ..vae.stream import DecoderStream
from .plain import plain_rollout
from .workload import random_raft

MATRIX_WORK = ("mm", "attention", "linear", "convolution")
Peak = tuple[int, int] | None  # bytes allocated and reserved, where the device keeps count


@dataclass(frozen=True)
class Timing:
    """Means over blocks in the steady state, from noise to frames in RAM."""

    ms_per_block: float
    stages: dict[str, float]
    peak_bytes: Peak


@dataclass(frozen=True)
class Stopwatch:
    device: torch.device
    blocks: int
    warm_up: int  # blocks that fill the window and the bank, and are not timed
    clock: Callable[[], float] = time.perf_counter

    def seconds(self, work: Callable[[], object]) -> float:
        synchronize(self.device)
        start = self.clock()
        work()
        synchronize(self.device)
        return self.clock() - start

    def rollout(self, models: Models, request: Request, tuning: Tuning) -> Timing:
        marks: list[tuple[str, Any]] = []
        blocks = rollout(models, request, tuning, lambda stage: marks.append((stage, self._mark())))
        total, peak = self._time_blocks(blocks, marks.clear)
        marks.append(("", self._mark()))
        synchronize(self.device)
        stages: dict[str, float] = defaultdict(float)
        for (stage, start), (_, end) in pairwise(marks):
            stages[stage] += (
                1000 * (end - start) if isinstance(start, float) else start.elapsed_time(end)
            ) / self.blocks
        return Timing(total, dict(stages), peak)

    def plain(self, models: Models, request: Request) -> Timing:
        """`plain_rollout`, with one decode and flow between all frames."""
        assert models.decoder is not None
        decode = DecoderStream(models.decoder)
        scorer = FlowScorer(random_raft(self.device), NoveltySettings(every_frame=True))

        def score(latents: Tensor) -> Tensor:
            frames = decode(latents)
            frames.cpu()
            return scorer(frames)

        total, peak = self._time_blocks(plain_rollout(models.transformer, request, score), lambda: None)
        return Timing(total, {}, peak)

    def _time_blocks(self, blocks: Iterator[object], warmed: Callable[[], None]) -> tuple[float, Peak]:
        def advance(count: int) -> None:
            for _ in islice(blocks, count):
                pass

        cuda = self.device.type == "cuda"
        if cuda:
            torch.cuda.reset_peak_memory_stats(self.device)
        advance(self.warm_up)
        warmed()
        ms = 1000 * self.seconds(lambda: advance(self.blocks)) / self.blocks
        peaks = (torch.cuda.max_memory_allocated, torch.cuda.max_memory_reserved)
        return ms, (peaks[0](self.device), peaks[1](self.device)) if cuda else None

    def _mark(self) -> Any:
        if self.device.type == "cuda":  # an event does not make the CPU wait
            return torch.cuda.current_stream(self.device).record_event(torch.cuda.Event(enable_timing=True))
        synchronize(self.device)
        return self.clock()


def share_outside_matrices(models: Models, request: Request) -> float:
    """On a CPU: the share of a steady block's transformer time that is neither matrix product nor attention."""
    blocks = rollout(Models(models.transformer), request)
    next(blocks)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        next(blocks)
    times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
    return sum(spent for op, spent in times.items() if not any(word in op for word in MATRIX_WORK)) / sum(
        times.values()
    )
