"""A whole video: the rollout, with its pictures written, its latents gathered and its bank traced."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from .errors import RecapError
from .geometry import LATENT_CHANNELS
from .journal import Journal
from .model.meter import REGIONS
from .request import Models, Request, Tuning
from .rollout import rollout
from .sampling.block import Block, StageHook
from .sampling.fit import place
from .trace import Trace, TraceRecorder


@dataclass(frozen=True)
class Result:
    latents: Tensor  # [16, frames, height / 8, width / 8], in the transformer's scale
    trace: Trace  # without a bank, its capacity and scores are 0


def generate(
    models: Models,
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
    if video is not None and models.decoder is None:
        raise RecapError("Writing a video needs a VAE.")
    place(models, request, tuning or Tuning())  # before the latents take their room
    frames = request.backbone.block
    latents = torch.empty(LATENT_CHANNELS, request.latent_frames, *request.grid.latent_size)
    bank = request.start_memory().bank
    recorder = TraceRecorder(frames, bank.capacity if bank else 0)
    attention = torch.full((request.blocks, len(REGIONS)), torch.nan)
    with ExitStack() as stack:
        if journal is True and video is not None:
            journal = stack.enter_context(Journal(video.with_suffix("")))
        book = journal if isinstance(journal, Journal) else None
        writer = None
        if video is not None:
            from .video.writer import VideoWriter  # PyAV is needed only here

            size, partial = (request.width, request.height), book.partial if book else None
            writer = stack.enter_context(VideoWriter(video, *size, partial=partial, overwrite=overwrite))
        if book:
            book.begin(models, request)
        for block in stack.enter_context(closing(rollout(models, request, tuning, on_stage))):
            latents[:, block.first_latent_frame : block.first_latent_frame + frames] = block.latents
            if book:
                book.add(block)
            if writer and block.frames is not None:
                writer.write(block.frames.numpy())
            if block.scores is not None and block.turnover is not None:
                recorder.add(block.scores, block.turnover)
            if block.attention is not None:
                attention[block.index] = block.attention
            if on_block:
                on_block(block)
    trace = recorder.trace() if bank else Trace.blank(frames, request.latent_frames, request.grid)
    if request.pins:
        places = torch.cat([pin.patches for pin in request.pins]) % request.grid.tokens
        pinned = torch.stack([places // request.grid.cols, places % request.grid.cols], dim=1)
        trace = replace(trace, pinned=pinned, pinned_tiles=torch.cat([pin.tiles for pin in request.pins]))
    return Result(latents, replace(trace, attention=attention if attention.isfinite().any() else None))
