"""From takes that are still to do, to the jobs that workers run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..errors import RecapError
from ..evaluate.focus import Focus, Window
from ..job.build import build_request
from ..job.load import embed_texts, load_scorer
from ..model.text import live_rows
from ..spec.models import ModelSpec
from ..spec.video import VideoSpec
from ..timeline import Cue
from .prompts import Script
from .settings import Setting
from .store import Take
from .worker import Job

ENCODED_TOGETHER = 256  # prompts; each takes 8 MB until its padding is cut off

Embeds = dict[str, Tensor]


def check_script(setting: Setting, script: Script) -> None:
    try:
        if (last := max(setting.video.schedule(script.cues))) >= setting.video.blocks:
            raise RecapError(
                f"its last prompt would take effect at {setting.video.backbone.time_of(last):.2f} s, but the video "
                f"ends at {setting.seconds:g} s. Make the video longer, or move or remove that prompt."
            )
    except RecapError as error:
        raise RecapError(f"{script.where}, with the setting {setting.name!r}: {error}") from None


def check_scorers(takes: Sequence[Take]) -> None:
    """Try each kind of bank that is still needed. Its first video may be hours away."""
    settings = (take.setting for take in takes if take.setting.video.has_bank and not take.made)
    for scorer, name in {setting.models.scorer: setting.name for setting in settings}.items():
        try:
            load_scorer(scorer, torch.device("cpu"))
        except RecapError as error:
            raise RecapError(f"The setting {name!r}: {error}") from None


def make_jobs(takes: Sequence[Take], focus: Focus) -> Iterator[tuple[Take, Job]]:
    """All text is encoded at once, so that the encoder is gone before the backbone comes.

    Takes that share weights follow one another. Otherwise the order stays, and pairs finish together.
    """
    groups: dict[ModelSpec, list[Take]] = {}
    for take in takes:
        groups.setdefault(take.setting.weights, []).append(take)
    embeds = {spec: _encode(spec, [take for take in group if not take.made]) for spec, group in groups.items()}
    return ((take, _job(take, embeds[spec], focus)) for spec, group in groups.items() for take in group)


def _encode(spec: ModelSpec, takes: Sequence[Take]) -> Embeds:
    negative = [""] if takes and spec.backbone.guided else []
    cues, words = (cue for take in takes for cue in take.script.cues), spec.backbone.shot_words
    texts = list(dict.fromkeys([*(text for cue in cues for text in cue.texts(words)), *negative]))
    embeds: Embeds = {}
    for start in range(0, len(texts), ENCODED_TOGETHER):
        batch = texts[start : start + ENCODED_TOGETHER]
        embeds.update(zip(batch, map(live_rows, embed_texts(spec, batch)), strict=True))
    return embeds


def _job(take: Take, embeds: Embeds, focus: Focus) -> Job:
    video, cues = replace(take.setting.video, seed=take.seed), take.script.cues
    words = video.backbone.shot_words
    source = take.stored() or build_request(video, [c.prompt(embeds, words) for c in cues], negative=embeds.get(""))
    return Job(take.setting, source, replace(focus, windows=focus.windows or reappearance_windows(video, cues)))


def reappearance_windows(video: VideoSpec, cues: Sequence[Cue]) -> tuple[Window, Window] | None:
    """Four shots with cuts between them are the paper's test: empty, subject, empty, subject."""
    if [cue.cut for cue in cues[1:]] != [True] * 3:
        return None
    _, enters, leaves, returns = map(video.backbone.time_of, video.schedule(cues))
    return (enters, leaves), (returns, video.frames / video.backbone.fps)
