"""Making and measuring one video. Jobs and outcomes hold their data, so workers need no shared folder."""

import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ..devices import pick_device, release_memory
from ..errors import RecapError
from ..evaluate.figures import Findings
from ..evaluate.focus import Focus
from ..evaluate.measure import Instruments, evaluate
from ..generate import generate
from ..job.load import load_models, load_scorer
from ..request import Request
from ..rollout import AnyModels
from ..spec.models import ModelSpec
from ..trace import Trace
from ..video.reader import VideoReader
from .settings import Setting


@dataclass(frozen=True)
class StoredVideo:
    video: bytes
    trace: bytes


@dataclass(frozen=True)
class Job:
    setting: Setting
    source: Request | StoredVideo  # what to make, or what was made and only needs measuring
    focus: Focus


@dataclass(frozen=True)
class Outcome:
    stored: StoredVideo | None  # if it is new
    findings: Findings
    strip: bytes  # JPEG


class Worker:
    """Keeps its models from one job to the next. `names` are those of the instruments that it must have."""

    def __init__(self, load_instruments: Callable[[], Instruments], names: dict[str, str | None]) -> None:
        self.load_instruments, self.names = load_instruments, names
        self._models: dict[ModelSpec, AnyModels] = {}  # one at most

    def start(self) -> None:
        self._instruments = self.load_instruments()
        for purpose, found in self._instruments.names().items():
            if (found is None) != (self.names[purpose] is None):  # a folder goes by its absolute path here
                where = "a worker" if found is None else "this machine"
                raise RecapError(f"The {purpose} model {found or self.names[purpose]} cannot be loaded on {where}.")

    def run(self, job: Job) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="recap-") as folder:
            video, trace, stored = Path(folder, "video.mp4"), Path(folder, "video.trace"), None
            if isinstance(job.source, StoredVideo):
                video.write_bytes(job.source.video)
                trace.write_bytes(job.source.trace)
            else:
                models, tuning = self._models_for(job.setting), job.setting.tuning
                generate(models, job.source, video, tuning=tuning, journal=False).trace.save(trace)
                stored = StoredVideo(video.read_bytes(), trace.read_bytes())
            evaluation = evaluate(VideoReader(video), self._instruments, job.focus, Trace.load(trace))
        strip = io.BytesIO()
        evaluation.strip.save(strip, "jpeg", quality=90)
        return Outcome(stored, evaluation.findings, strip.getvalue())

    def _models_for(self, setting: Setting) -> AnyModels:
        device = pick_device(setting.models.device)
        if setting.weights not in self._models:
            self._models.clear()
            release_memory(device)
            self._models[setting.weights] = load_models(setting.weights, scorer=False)
        scorer = load_scorer(setting.models.scorer, device) if setting.video.has_bank else None
        return replace(self._models[setting.weights], scorer=scorer, spec=setting.models)
