"""Scoring a finished video as if it had been generated."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from ..errors import RecapError
from ..geometry import FRAMES_PER_LATENT, PATCH, frames_in
from ..memory.bank import Bank
from ..novelty.scorer import SPAN, Scorer
from ..trace import Trace, TraceRecorder
from ..video.stills import cover

NATIVE_PIXELS = 832 * 480  # what the backbones were trained on


@torch.inference_mode()
def score_frames(frames: Iterable[np.ndarray], scorer: Scorer, device: torch.device) -> Iterator[Tensor]:
    """The `[latent frames, rows, cols]` scores of each block of a stream of `[H, W, 3]` byte frames.

    Pixels that do not fill a patch, and last frames that do not fill a latent frame, are left out.
    """
    stream, wanted = iter(frames), frames_in(SPAN)
    while block := list(islice(stream, wanted)):
        whole = len(block) - (len(block) - wanted) % FRAMES_PER_LATENT
        height, width = (side // PATCH * PATCH for side in block[0].shape[:2])
        if not height or not width:
            raise RecapError(f"The video is smaller than one patch of {PATCH}x{PATCH} pixels.")
        if whole > 0:
            yield scorer(torch.from_numpy(np.stack(block[:whole])[:, :height, :width]).to(device))
        wanted = SPAN * FRAMES_PER_LATENT


def trace_scores(blocks: Iterable[Tensor], bank_frames: float) -> Trace:
    """What a bank of this size does with each block's scores."""
    first = next(blocks := iter(blocks))
    bank, offered = Bank.of_frames(bank_frames, first[0].numel()), 0
    recorder = TraceRecorder(SPAN, bank.capacity)
    for scores in chain([first], blocks):
        recorder.add(scores, bank.offer(scores, offered)[0])
        offered += scores.numel()
    return recorder.trace()


def at_native_size(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """As a backbone would have made them. Scores depend on the scale, and optical flow at 1080p takes gigabytes."""
    return (cover(frame, *native_size(frame.shape[1], frame.shape[0])) for frame in frames)


def native_size(width: int, height: int) -> tuple[int, int]:
    """The size in whole patches at which a backbone would make a video of this shape. It never enlarges much."""
    scale = min(1, (NATIVE_PIXELS / (width * height)) ** 0.5) / PATCH
    return max(1, round(width * scale)) * PATCH, max(1, round(height * scale)) * PATCH
