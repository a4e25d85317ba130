"""What a trace says about the bank as it stood at the end."""

import numpy as np

from ..geometry import FPS, FRAMES_PER_LATENT, frames_in
from ..presets import HELIOS
from ..trace import Trace
from .figures import Findings, Missing

KEYS = ("bank_overlap", "bank_age", "bank_oldest")


def measure_bank_of(trace: Trace | None, seconds: float, fps: float) -> Findings:
    """A trace counts frames at the rate at which its video was made, which may since have been interpolated."""
    if trace is None:
        return Findings.lacking(Missing("No trace was given."), *KEYS)
    frames = frames_in(len(trace.scores))
    trimmed = max(trace.block_frames * FRAMES_PER_LATENT, HELIOS.frames_before(1))  # from the last block, at most
    likely = (fps, *sorted((FPS, HELIOS.fps), key=lambda rate: abs(frames - rate * seconds)))
    for rate in (trace.fps,) if trace.fps else likely:
        if -FRAMES_PER_LATENT <= frames - rate * seconds <= trimmed + FRAMES_PER_LATENT:
            return measure_bank(trace, rate)
    return Findings.lacking(Missing(f"The trace is of another video, with {frames} frames."), *KEYS)


def measure_bank(trace: Trace, fps: float = FPS) -> Findings:
    latent_frames, rows, cols = trace.held(trace.blocks - 1).T
    best = min(trace.capacity, int((trace.scores > 0).sum()))
    if not len(latent_frames) or not best:
        return Findings.lacking(Missing("The bank is empty." if trace.capacity else "The run had no bank."), *KEYS)
    cut_off = trace.scores.flatten().topk(best, sorted=False).values.min()
    held = trace.scores[latent_frames, rows, cols]
    tied = min(int((held == cut_off).sum()), best - int((trace.scores > cut_off).sum()))  # any of equals will do
    times = np.arange(len(trace.scores)) * FRAMES_PER_LATENT / fps
    ages = times[-1] - times[latent_frames.numpy()]
    made = np.bincount(latent_frames.numpy(), minlength=len(times)).cumsum() / len(latent_frames)
    values = (int((held > cut_off).sum()) + tied) / best, float(np.median(ages)), float(ages.max())
    return Findings(dict(zip(KEYS, values, strict=True)), {"bank": np.c_[times, made]})
