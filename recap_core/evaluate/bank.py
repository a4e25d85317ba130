"""What a trace says about the bank as it stood at the end."""

import numpy as np

from ..geometry import FPS, FRAMES_PER_LATENT, frames_in
from ..helios import request as helios
from ..trace import Trace
from .figures import Findings, Missing

KEYS = ("bank_overlap", "bank_age", "bank_oldest")


def measure_bank_of(trace: Trace | None, seconds: float, fps: float) -> Findings:
    """A trace counts pictures: at its video's rate, or at its backbone's if the video has since been interpolated."""
    if trace is None:
        return Findings.lacking(Missing("No trace was given."), *KEYS)
    pictures = frames_in(len(trace.scores))
    trimmed = max(trace.block_frames * FRAMES_PER_LATENT, helios.CHUNK_PICTURES)  # from the last block, at most
    for rate in (fps, *sorted((FPS, helios.FPS), key=lambda rate: abs(pictures - rate * seconds))):
        if -FRAMES_PER_LATENT <= pictures - rate * seconds <= trimmed + FRAMES_PER_LATENT:
            return measure_bank(trace, rate)
    return Findings.lacking(Missing(f"The trace is of another video, with {pictures} pictures."), *KEYS)


def measure_bank(trace: Trace, fps: float = FPS) -> Findings:
    frames, rows, cols = trace.held(trace.blocks - 1).T
    best = min(trace.capacity, int((trace.scores > 0).sum()))
    if not len(frames) or not best:
        return Findings.lacking(Missing("The bank is empty." if trace.capacity else "The run had no bank."), *KEYS)
    cut_off = trace.scores.flatten().topk(best, sorted=False).values.min()
    held = trace.scores[frames, rows, cols]
    tied = min(int((held == cut_off).sum()), best - int((trace.scores > cut_off).sum()))  # any of equals will do
    times = np.arange(len(trace.scores)) * FRAMES_PER_LATENT / fps
    ages = times[-1] - times[frames.numpy()]
    made = np.bincount(frames.numpy(), minlength=len(times)).cumsum() / len(frames)
    values = (int((held > cut_off).sum()) + tied) / best, float(np.median(ages)), float(ages.max())
    return Findings(dict(zip(KEYS, values, strict=True)), {"bank": np.c_[times, made]})
