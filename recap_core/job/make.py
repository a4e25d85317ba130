"""A video from text, in one call."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..generate import Result, generate
from ..memory import MemorySettings
from ..paths import check_free
from ..spec.models import ModelSpec
from ..spec.video import VideoSpec
from ..timeline import Cue, encode_timeline
from .build import build_request
from .load import embed_texts, load_models


def make_video(
    prompt: str | Sequence[Cue],
    output: str | Path,
    models: ModelSpec | None = None,
    *,
    seconds: float = VideoSpec.seconds,
    width: int | None = None,
    height: int | None = None,
    seed: int = VideoSpec.seed,
    memory: MemorySettings | None = None,
    overwrite: bool = False,
) -> Result:
    """Load the models, downloading what is not named, and write an MP4 of a prompt or of a parsed timeline."""
    models, cues = models or ModelSpec(), [Cue(1, 0.0, prompt)] if isinstance(prompt, str) else prompt
    video = VideoSpec(models.backbone, seconds, width, height, seed, memory or MemorySettings())
    video.schedule(cues)
    check_free(Path(output), overwrite)
    loaded = load_models(models, scorer=video.has_bank)
    prompts = encode_timeline(cues, partial(embed_texts, models), video.backbone.shot_words)
    request = build_request(video, prompts, negative=embed_texts(models, [""])[0] if video.backbone.guided else None)
    return generate(loaded, request, Path(output), overwrite=overwrite)
