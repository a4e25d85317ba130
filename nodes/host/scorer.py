"""The bank's scorer, with its models under the host's memory management."""

from dataclasses import dataclass
from typing import Any

from ...recap_core.dino import DINO_REPO
from ...recap_core.novelty.admission import ScorerParts, open_admission
from ...recap_core.novelty.scorer import NoveltySettings, ScorerMaker
from ...recap_core.spec.models import ScorerSpec
from .dino import dino_sources, open_dino
from .flow import flow_spec, open_flow
from .helpers import Helpers


@dataclass(frozen=True)
class HostScorer:
    """The default is that of a video without a bank."""

    maker: ScorerMaker | None = None
    patchers: tuple[Any, ...] = ()  # which the host must load before it scores
    spec: ScorerSpec = ScorerSpec()  # noqa: RUF009 (it is frozen)


def open_scorer(
    flow: str,
    flow_iterations: int,
    optical_flow: Any = None,
    entry_boost: bool = False,
    every_picture: bool = False,
    admission: str = ScorerSpec.admission,
    dino_model: str = DINO_REPO,
) -> HostScorer:
    helpers = Helpers()
    parts = ScorerParts(
        flow=lambda: helpers.adopt(open_flow(flow, flow_iterations, optical_flow)),
        dino=lambda: helpers.adopt(open_dino(dino_model)),
        settings=NoveltySettings(entry_boost, every_picture),
    )
    maker, dino = open_admission(admission, parts), dino_sources().get(dino_model, DINO_REPO)
    spec = ScorerSpec(admission, flow_spec(flow, flow_iterations), dino, entry_boost, every_picture)
    return HostScorer(maker, tuple(helpers), spec)
