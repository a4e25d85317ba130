"""One pass over a video, which feeds every meter."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from PIL import Image

from ..dino import Dino
from ..errors import RecapError, opencv
from ..novelty.flow import Flow, Raft
from ..trace import Trace
from ..video.reader import VideoReader
from . import identity, motion
from .bank import measure_bank_of
from .figures import FIGURES, Findings, Missing
from .focus import Cutter, Focus
from .stills import Stills
from .tone import ToneMeter

LEAST_SIDE = 16
SWITCHED_OFF = Missing("The identity model is switched off.")

T = TypeVar("T")


@dataclass(frozen=True)
class Instruments:
    """The models that measure. One that is `Missing` takes only its own figures with it."""

    flow: Flow | Missing
    dino: Dino | Missing
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))  # the flow model's

    def names(self) -> dict[str, str | None]:
        flow = f"RAFT, {self.flow.iterations} iterations" if isinstance(self.flow, Raft) else "DIS"
        return {
            "flow": None if isinstance(self.flow, Missing) else flow,
            "identity": None if isinstance(self.dino, Missing) else self.dino.name,
        }


def if_available(load: Callable[[], T]) -> T | Missing:
    try:
        return load()
    except RecapError as error:
        return Missing(str(error))


@dataclass(frozen=True)
class Evaluation:
    name: str
    width: int
    height: int
    fps: float
    seconds: float
    findings: Findings
    strip: Image.Image

    def to_json(self) -> dict[str, Any]:
        facts = ("name", "width", "height", "fps", "seconds")
        return {fact: getattr(self, fact) for fact in facts} | self.findings.to_json()


def check_size(width: int, height: int, focus: Focus) -> Cutter:
    if min(width, height) < LEAST_SIDE:
        raise RecapError(f"A video of {width}x{height} is too small to measure. Each side needs {LEAST_SIDE} pixels.")
    return Cutter(focus, width, height)


def evaluate(
    video: VideoReader,
    instruments: Instruments,
    focus: Focus | None = None,
    trace: Trace | None = None,
    *,
    name: str | None = None,
    on_frame: Callable[[int], None] | None = None,
) -> Evaluation:
    """Measure a video of any length. At most 2 s of small frames are held at a time."""
    focus, fps = focus or Focus(), float(video.fps)
    cut = check_size(video.width, video.height, focus)
    found, stills = Findings(), Stills(fps)
    meters: list[ToneMeter | identity.IdentityMeter | motion.MotionMeter] = [ToneMeter(fps)]
    if isinstance(instruments.dino, Missing):
        found |= Findings.lacking(instruments.dino, *identity.KEYS)
    else:
        meters.append(identity.IdentityMeter(instruments.dino, fps, cut, focus.windows))
    cv2 = if_available(opencv)
    flow = cv2 if isinstance(cv2, Missing) else instruments.flow
    if isinstance(flow, Missing):
        found |= Findings.lacking(flow, *motion.KEYS)
    else:
        meters.append(motion.MotionMeter(flow, instruments.device, fps, video.width, video.height))

    for number, frame in enumerate(video):
        stills.add(number, frame)
        for meter in meters:
            meter.add(number, frame)
        if on_frame:
            on_frame(number)
    seconds = (number + 1) / fps
    found |= measure_bank_of(trace, seconds, fps)
    for meter in meters:
        found |= meter.finish(seconds)
    found.figures = {key: found.figures[key] for key in FIGURES}
    return Evaluation(name or video.name, video.width, video.height, fps, seconds, found, stills.strip())
