"""A whole video: the rollout, with its frames written, its blocks journalled and its bank traced."""

from collections.abc import Callable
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
from .video.writer import VideoWriter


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
) -> Result:
    """Run a request to its end, writing an MP4 to `video` if that is given.

    By default a video has a journal beside it until it is finished. Pass an open `Journal` to choose
    the place or to keep the run, or False to go without.
    """
    if video is not None and isinstance(models, Models) and models.decoder is None:
        raise RecapError("Writing a video needs a VAE.")
    check_models(models, request.video, tuning or Tuning(), request.past)  # before the latents take their room
    gathered = _Gathered(request)
    with ExitStack() as stack:
        if journal is True and video is not None:
            journal = stack.enter_context(Journal(video.with_suffix("")))
        book = journal if isinstance(journal, Journal) else None
        writer = None
        if video is not None:
            size, partial = request.video.size, book.partial if book else None
            writer = stack.enter_context(
                VideoWriter(video, *size, request.backbone.fps, partial=partial, overwrite=overwrite)
            )
        if book:
            stack.enter_context(book.recording(models, request))
        for block in stack.enter_context(closing(rollout(models, request, tuning, on_stage))):
            gathered.add(block)
            if book:
                book.add(block)
            if writer and block.frames is not None:
                writer.write(block.frames.numpy())
            if on_block:
                on_block(block)
    return Result(gathered.latents, gathered.trace())


class _Gathered:
    """What is kept of each block once its frames are gone."""

    def __init__(self, request: Request) -> None:
        self._request, backbone = request, request.backbone
        self.latents = torch.empty(backbone.channels, request.latent_frames, *request.grid.latent_size)
        self._recorder = TraceRecorder(backbone.block, request.video.memory_size.bank, backbone.fps)
        self._attention = torch.full((request.blocks, len(REGIONS)), torch.nan)

    def add(self, block: Block) -> None:
        self.latents.narrow(1, block.first_latent_frame, block.latents.shape[1]).copy_(block.latents)
        if block.scores is not None and block.turnover is not None:
            self._recorder.add(block.scores, block.turnover)
        if block.attention is not None:
            self._attention[block.index] = block.attention

    def trace(self) -> Trace:
        request, backbone, grid = self._request, self._request.backbone, self._request.grid
        if request.video.has_bank:
            trace = self._recorder.trace()
        else:
            trace = Trace.blank(backbone.block, request.latent_frames, grid, backbone.fps)
        if isinstance(backbone, HeliosBackbone):
            return retimed(trace, request.video)
        if request.pins:
            places = torch.cat([pin.patches for pin in request.pins]) % grid.tokens
            pinned = torch.stack([places // grid.cols, places % grid.cols], dim=1)
            trace = replace(trace, pinned=pinned, pinned_tiles=torch.cat([pin.tiles for pin in request.pins]))
        return replace(trace, attention=self._attention if self._attention.isfinite().any() else None)
