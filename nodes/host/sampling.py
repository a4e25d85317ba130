"""Running a request inside ComfyUI: reusing what is stored, showing the video grow, and leaving it in `output`."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import folder_paths
from comfy_api.latest import InputImpl

from ...recap_core.chain.splice import add_sound
from ...recap_core.files.digests import digest
from ...recap_core.generate import Result, generate
from ...recap_core.journal import Journal
from ...recap_core.notes import notes
from ...recap_core.paths import PARTIAL, free_names
from ...recap_core.request import Request, Tuning
from ...recap_core.rollout import AnyModels
from ...recap_core.runs import HEAD, Run
from ...recap_core.runs.keys import block_keys
from ...recap_core.timeline import timeline_of
from ...recap_core.video.reader import VideoReader
from .live import Live
from .outputs import workflow_tags
from .progress import check_cancelled, tell
from .runs import held, prune, store
from .watched import Watched

FOLDER = "recap"
ADVICE = "Press Run to go on from there."

made = Watched()


class Sampled(NamedTuple):
    video: Any
    result: Result
    run: Run
    notes: str
    ui: dict[str, Any]


def sample(
    models: AnyModels,
    weights: str,
    request: Request,
    tuning: Tuning,
    hidden: Any,
    remarks: Sequence[str] = (),
    sound: VideoReader | None = None,
) -> Sampled:
    """`weights` is an exact digest of the backbone's and the scorer's, and `hidden` has the node's hidden inputs."""
    keys = block_keys(digest(weights, models.decoder_digest), models, request, tuning)
    request = replace(request, reused=store().longest_beginning(keys, request.video.block_size))
    name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_seed{request.seed}"
    path, partial = free_names(Path(folder_paths.get_output_directory(), FOLDER, name), ".mp4", PARTIAL)
    prune(request.known.values())
    journal = Journal(store().folder / path.stem, keep=True, advice=ADVICE, tell=tell, keys=keys, partial=partial)
    said = "\n".join([*remarks, *notes(request)])
    with Live(hidden, request.video, journal, path, partial, said) as live, journal:
        result = generate(
            models,
            request,
            path,
            tuning=tuning,
            on_block=live.show,
            on_stage=check_cancelled,
            journal=journal,
            metadata=_tags(hidden, request),
            finish=live.finish.is_set,
        )
        if result.latents.shape[1] < request.latent_frames:
            live.notes = f"Finished early, as asked. {ADVICE}\n{said}".strip()
            made.spoil()
        if sound:  # before a player opens the file, after which Windows would not replace it
            add_sound(path, sound)
    video, run = InputImpl.VideoFromFile(str(path)), held(journal.run, journal.folder)
    made.watch(video, path, journal.folder / HEAD)
    prune()
    return Sampled(video, result, run, live.notes, live.output)


def _tags(hidden: Any, request: Request) -> dict[str, str]:
    """The workflow alone does not say which of several seeds this was. A host that saves no metadata gets none."""
    video = request.video
    settings = {"prompt": timeline_of(request.prompts), "seed": video.seed, "backbone": video.backbone.name}
    settings |= {"seconds": video.seconds, "size": video.size, "memory": asdict(video.memory)}
    return tags | {"recap": json.dumps(settings)} if (tags := workflow_tags(hidden)) else {}
