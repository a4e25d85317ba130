"""A whole Helios video: its pictures written, and its bank traced."""

import logging
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from ..devices import free_memory
from ..geometry import FRAMES_PER_LATENT, latent_frame_of
from ..memory.bank import Bank
from ..novelty.scorer import Scorer
from ..trace import Trace, TraceRecorder
from ..video.writer import VideoWriter
from .model import Helios
from .request import CHUNK_FRAMES, CHUNK_PICTURES, FPS, HeliosRequest
from .rollout import Chunk, rollout

log = logging.getLogger(__name__)

# Estimates. A pass holds six float32 modulation values for each token and channel, twice, and some more besides.
BYTES_PER_ACTIVATION = 100
BYTES_PER_DECODED_PIXEL = 20_000
HISTORY_IN_FRAMES = 2.5  # its tokens, in full frames


def working_bytes(helios: Helios, request: HeliosRequest) -> int:
    """The device memory that a run takes besides the weights: the bank, and the larger of a pass and a decode."""
    transformer, bank = helios.pipeline.transformer, request.start_bank()
    width = transformer.config.num_attention_heads * transformer.config.attention_head_dim
    stored = 2 * len(transformer.blocks) * width * transformer.dtype.itemsize * (bank.capacity if bank else 0)
    one_pass = (CHUNK_FRAMES + HISTORY_IN_FRAMES) * request.grid.tokens * width * BYTES_PER_ACTIVATION
    return stored + int(max(one_pass, request.width * request.height * BYTES_PER_DECODED_PIXEL))


def generate(
    helios: Helios,
    request: HeliosRequest,
    video: Path,
    device: torch.device,
    scorer: Scorer | None = None,
    *,
    offload: bool | None = None,
    on_step: Callable[[], None] | None = None,
    on_chunk: Callable[[Chunk], None] | None = None,
    overwrite: bool = False,
    partial: Path | None = None,
    tell: Callable[[str], None] = log.warning,
) -> Trace:
    """Write an MP4 to `video`. Unless `offload` says, the transformer is offloaded if it would not fit.

    A run that stops early leaves its finished chunks in `partial`, by default beside `video`, and `tell` says so.
    """
    if offload is None:
        offload = device.type != "cpu" and helios.weight_bytes + working_bytes(helios, request) > free_memory(device)
    tracer = _Tracer(request)
    writer = VideoWriter(video, request.width, request.height, FPS, partial=partial, overwrite=overwrite)
    try:
        with writer, helios.on(device, offload), closing(rollout(helios, request, device, scorer, on_step)) as chunks:
            for chunk in chunks:
                writer.write(chunk.frames.numpy())
                tracer.add(chunk)
                if on_chunk:
                    on_chunk(chunk)
    finally:
        if writer.partial.exists():
            tell(f"The video stopped early. Its finished part plays from {writer.partial}.")
    return tracer.trace()


class _Tracer:
    """A trace has a frame for every four pictures, which Helios's chunks of 33 do not keep step with.

    So each latent frame goes to the nearest of the trace's, and a chunk's winners are replayed there one frame
    at a time. At each chunk's end, the trace holds exactly what the bank does.
    """

    def __init__(self, request: HeliosRequest) -> None:
        self._grid, self._bank = request.grid, request.start_bank()
        self._recorder = TraceRecorder(1, self._bank.capacity if self._bank else 0)
        self._frames, self._length = 0, latent_frame_of(request.pictures - 1) + 1
        self._blank = torch.zeros(self._grid.rows, self._grid.cols)

    def add(self, chunk: Chunk) -> None:
        if self._bank is None or chunk.scores is None or chunk.admitted is None:
            return
        first = (chunk.index * CHUNK_PICTURES + 1) // FRAMES_PER_LATENT
        self._pad(self._bank, first + 1)
        for scores, admitted in zip(chunk.scores[1:], chunk.admitted[1:], strict=True):
            self._record(self._bank, scores, scores * admitted)

    def trace(self) -> Trace:
        if self._bank is None:
            return Trace.blank(1, self._length, self._grid)
        self._pad(self._bank, self._length)
        return self._recorder.trace()

    def _pad(self, bank: Bank, frames: int) -> None:
        for _ in range(frames - self._frames):
            self._record(bank, self._blank, self._blank)

    def _record(self, bank: Bank, scores: Tensor, offered: Tensor) -> None:
        if self._frames < self._length:
            self._recorder.add(scores[None], bank.offer(offered, self._frames * self._grid.tokens)[0])
            self._frames += 1
