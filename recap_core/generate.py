"""A whole video: the rollout, with its frames written, its blocks journalled and its bank traced."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from .errors import RecapError
from .helios.trace import retimed
from .journal import Journal
from .model.meter import REGIONS
from .presets import HeliosBackbone
from .request import Models, Request, Tuning
from .rollout import AnyModels, check_models, rollout
from .sampling.block import Block, StageHook
from .trace import Trace, TraceRecorder
from .video.clips import ClipWriter, clip_source


@dataclass(frozen=True)
class Result:
    latents: Tensor  # [channels, latent frames, h, w], in the transformer's scale
    trace: Trace  # without a bank, its capacity and scores are 0


def generate(
    models: AnyModels,
    request: Request,
    video: Path | None = None,
    *,
    tuning: Tuning | None = None,
    on_block: Callable[[Block], None] | None = None,
    on_stage: StageHook | None = None,
    journal: Journal | bool = True,
    overwrite: bool = False,
    metadata: Mapping[str, str] | None = None,
    finish: Callable[[], bool] = lambda: False,
) -> Result:
    """Run a request to its end, writing an MP4 to `video`, with `metadata` as its tags, if that is given.

    By default a video has a journal beside it until it is finished. Pass an open `Journal` to choose
    the place or to keep the run, or False to go without. If `finish` says so after a block, the video ends there.
    """
    if video is not None and isinstance(models, Models) and models.decoder is None:
        raise RecapError("Writing a video needs a VAE.")
    check_models(models, request.video, tuning or Tuning(), request.past)  # before the latents take their room
    gathered, frames_from = _Gathered(request), 0 if on_block else request.blocks
    with ExitStack() as stack:
        if journal is True and video is not None:
            journal = stack.enter_context(Journal(video.with_suffix("")))
        book = journal if isinstance(journal, Journal) else None
        writer = None
        if video is not None:
            size, partial, source = (
                request.video.size,
                book.partial if book else None,
                clip_source(models.decoder_digest),
            )
            writer = stack.enter_context(
                ClipWriter(video, *size, request.backbone.fps, partial=partial, overwrite=overwrite, metadata=metadata)
            )
            frames_from = _first_without_clip(request, source)
        if book:
            stack.enter_context(book.recording(models, request))
        for block in stack.enter_context(closing(rollout(models, request, tuning, on_stage, frames_from=frames_from))):
            gathered.add(block)
            clip = None
            try:
                if writer and block.frames is not None:
                    clip = writer.add_frames(block.frames.numpy(), source)
                elif writer and block.kept and block.kept.clip:
                    writer.add_clip(block.kept.clip, request.video.frames_of(block.index))
            finally:
                if book:
                    book.add(block, clip)
            if on_block:
                on_block(block)
            if finish():
                break
    return gathered.result()


def _first_without_clip(request: Request, source: str) -> int:
    def has_clip(index: int) -> bool:
        kept = request.known.get(index)
        return kept is not None and kept.clip_source == source and kept.clip_frames >= request.video.frames_of(index)

    return next((index for index in range(request.blocks) if not has_clip(index)), request.blocks)


class _Gathered:
    """What is kept of each block once its frames are gone."""

    def __init__(self, request: Request) -> None:
        self._request, self._blocks, backbone = request, 0, request.backbone
        self.latents = torch.empty(backbone.channels, request.latent_frames, *request.grid.latent_size)
        self._recorder = TraceRecorder(backbone.block, request.video.memory_size.bank, backbone.fps)
        self._attention = torch.full((request.blocks, len(REGIONS)), torch.nan)

    def add(self, block: Block) -> None:
        self._blocks += 1
        self.latents.narrow(1, block.first_latent_frame, block.latents.shape[1]).copy_(block.latents)
        if block.scores is not None and block.turnover is not None:
            self._recorder.add(block.scores, block.turnover)
        if block.attention is not None:
            self._attention[block.index] = block.attention

    def result(self) -> Result:
        return Result(self.latents[:, : self._blocks * self._request.backbone.block], self._trace())

    def _trace(self) -> Trace:
        request, backbone, grid = self._request, self._request.backbone, self._request.grid
        if request.video.has_bank:
            trace = self._recorder.trace()
        else:
            trace = Trace.blank(backbone.block, self._blocks * backbone.block, grid, backbone.fps)
        if isinstance(backbone, HeliosBackbone):
            return retimed(
                trace, replace(request.video, seconds=min(request.video.seconds, backbone.time_of(self._blocks)))
            )
        if pins := [(at, pin) for at, own in request.pins_by_block.items() if at < self._blocks for pin in own]:
            places = torch.cat([pin.patches for _, pin in pins]) % grid.tokens
            trace = replace(
                trace,
                pinned=torch.stack([places // grid.cols, places % grid.cols], dim=1),
                pinned_tiles=torch.cat([pin.tiles for _, pin in pins]),
                pinned_from=torch.cat([torch.full_like(pin.patches, at) for at, pin in pins]),
            )
        trace = replace(trace, scenes=tuple(block for block in request.scenes if block < self._blocks))
        attention = self._attention[: self._blocks]
        return replace(trace, attention=attention if attention.isfinite().any() else None)
