"""The files that Bank Visualizer's widget reads. They share one stem:

.mp4      the video, unmarked and light enough to scrub
.json     sizes, every patch that was ever in the bank, and figures for each block
.heat     every patch's score as one byte, deflated
.N.jpg    the pixels of the pinned patches and then of those, `SHEET` x `SHEET` to a file
"""

import json
import zlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import RecapError
from ..geometry import FRAMES_PER_LATENT, frames_in, latent_frame_of
from ..trace import STILL_HELD, Trace
from ..video.writer import VideoWriter
from .tiles import as_tiles, cut, patch_side, pinned_tiles, tiled

SHEET = 64
HOTTEST = 2.0  # the score at the top of the heat map; 1 is the 90th percentile of a block's new patches
PLAYER_CRF = 23


def check_length(trace: Trace, frames: int) -> None:
    """A trace's last block may run past its video's end, and a video's last frames may not fill a latent frame."""
    latents, last = len(trace.scores), latent_frame_of(frames - 1)
    if not latents - trace.block_frames <= last <= latents:
        raise RecapError(
            f"The video has {frames} frames, but the trace is of one with {frames_in(latents)}. "
            "Connect both to the same node."
        )


def write_film(path: Path, trace: Trace, frames: Iterable[np.ndarray], fps: Fraction | int) -> None:
    """The player's video, at any rate. It is cut to the trace's whole patches."""
    frames = iter(frames)
    side = patch_side(opening := next(frames), trace.grid)
    width, height = trace.grid.cols * side, trace.grid.rows * side
    with VideoWriter(path, width, height, fps, PLAYER_CRF) as writer:
        for frame in chain([opening], frames):
            writer.write(frame[None, :height, :width])


def write_report(path: Path, trace: Trace, frames: Iterable[np.ndarray], count: int, fps: Fraction | int) -> None:
    """From the `count` frames that were traced, write the other files beside the film's `path`."""
    for number, tiles in enumerate(_in_sheets(_admitted_tiles(trace, frames))):
        sheet = Image.fromarray(tiled(tiles, SHEET, -(-len(tiles) // SHEET)))
        sheet.save(path.with_suffix(f".{number}.jpg"), quality=92, subsampling=0)
    heat = (trace.scores * (255 / HOTTEST)).ceil_().clamp_(0, 255).byte()
    path.with_suffix(".heat").write_bytes(zlib.compress(heat.contiguous().numpy().tobytes(), 1))
    facts = describe(trace) | {"fps": float(fps), "frames": count}
    path.with_suffix(".json").write_text(json.dumps(facts, separators=(",", ":"), allow_nan=False), encoding="utf-8")


def describe(trace: Trace) -> dict[str, Any]:
    """Entries are in the video's order, and one that is never evicted stays `until` the number of blocks."""
    patches = trace.admitted.flatten().nonzero()[:, 0].numpy()
    scores, until = trace.scores[trace.admitted].numpy(), trace.until[trace.admitted].numpy()
    until = np.where(until == STILL_HELD, trace.blocks, until)
    starts = np.searchsorted(patches, np.arange(trace.blocks + 1) * trace.block_frames * trace.grid.tokens)

    held, fill, cutoff = np.empty(0, int), [], []
    for block in range(trace.blocks):
        held = np.concatenate([held[until[held] > block], np.arange(*starts[block : block + 2])])
        fill.append(len(held))
        cutoff.append(scores[held].min() if len(held) >= trace.capacity and len(held) else 0)
    return {
        "rows": trace.grid.rows,
        "cols": trace.grid.cols,
        "blockLatents": trace.block_frames,
        "capacity": trace.capacity,
        "sheet": SHEET,
        "hottest": HOTTEST,
        "allScored": bool(trace.scores.all()),  # as by the random and recent rules, which ignore the video
        "entries": {"patch": patches.tolist(), "score": _rounded(scores), "until": until.tolist()},
        "pinned": [] if trace.pinned is None else trace.pinned.tolist(),
        "pinnedFrom": [] if trace.pinned_from is None else trace.pinned_from.tolist(),
        "scenes": list(trace.scenes),
        "fill": fill,
        "admitted": np.diff(starts).tolist(),
        "evicted": np.bincount(until, minlength=trace.blocks)[: trace.blocks].tolist(),
        "cutoff": _rounded(cutoff),
        "attention": None if trace.attention is None else _rounded(trace.attention.nan_to_num(0).numpy()),
    }


def _rounded(values: Any) -> list[Any]:
    return np.asarray(values, float).round(3).tolist()


def _admitted_tiles(trace: Trace, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The pinned patches, then each latent frame's, cut from its last frame."""
    yield pinned_tiles(trace)
    admitted, tiles = trace.admitted.numpy(), None
    for number, frame in enumerate(frames):
        if (latent := latent_frame_of(number)) < len(admitted):
            tiles = as_tiles(cut(frame, trace.grid)[admitted[latent]])
            if number % FRAMES_PER_LATENT == 0:
                yield tiles
                tiles = None
    if tiles is not None:
        yield tiles


def _in_sheets(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    waiting, count = [], 0
    for batch in batches:
        waiting.append(batch)
        count += len(batch)
        while count >= SHEET**2:
            sheet, rest = np.split(np.concatenate(waiting), [SHEET**2])
            yield sheet
            waiting, count = [rest], len(rest)
    if count:
        yield np.concatenate(waiting)
