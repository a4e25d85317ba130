"""Running a request inside ComfyUI: with its progress, its cancel button and its folders."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from server import PromptServer

from ...recap_core.generate import Result, generate
from ...recap_core.notes import notes
from ...recap_core.request import Request, Tuning
from ...recap_core.rollout import AnyModels
from ...recap_core.runs import Run
from .progress import Progress, check_cancelled
from .runs import journalled
from .videos import TempVideos

videos = TempVideos()


class Sampled(NamedTuple):
    video: Any
    result: Result
    run: Run
    notes: str


def sample(models: AnyModels, request: Request, tuning: Tuning, node: str, model_notes: Sequence[str] = ()) -> Sampled:
    said, progress = "\n".join([*model_notes, *notes(request)]), Progress(request.blocks)
    if said:
        PromptServer.instance.send_progress_text(said, node)
    with videos.new() as (path, video), journalled(request.seed) as journal:
        result = generate(
            models,
            request,
            path,
            tuning=tuning,
            on_block=lambda block: progress.reach(block.index + 1, block.last_frame),
            on_stage=check_cancelled,
            journal=journal,
        )
        return Sampled(video, result, Run.load(journal.folder), said)
