"""The rules by which patches enter the bank. Each is a scorer: the bank keeps the best scores ever given."""

from collections.abc import Callable
from dataclasses import dataclass

from ..dino import Dino
from ..errors import RecapError
from ..files.own import OwnClass, is_own
from .diversity import diversity_scorers
from .flow import Flow
from .history import RandomScorer, RecentScorer
from .own import own_scorer
from .rule import ScorerMaker
from .scorer import FlowScorer, NoveltySettings, flow_scorers
from .unseen import UnseenScorer


@dataclass(frozen=True)
class ScorerParts:
    """What a scorer may be built from. A model is loaded only if the rule calls for it."""

    flow: Callable[[], Flow]
    dino: Callable[[], Dino]
    settings: NoveltySettings


ADMISSIONS: dict[str, Callable[[ScorerParts], ScorerMaker]] = {
    "flow": lambda parts: flow_scorers(parts.flow(), parts.settings),
    "unseen": lambda parts: UnseenScorer,
    "random": lambda parts: RandomScorer,
    "recent": lambda parts: RecentScorer,
    "dino": lambda parts: diversity_scorers(parts.dino()),
}


def uses_flow(rule: str) -> bool:
    return issubclass(rule.load(), FlowScorer) if isinstance(rule, OwnClass) else rule == "flow"


def open_admission(rule: str, parts: ScorerParts) -> ScorerMaker:
    if not uses_flow(rule) and parts.settings != NoveltySettings():
        raise RecapError(
            f"The entry boost and following every frame adjust optical flow, which {rule} admission does not use. "
            "Switch them off."
        )
    if not is_own(rule):
        return ADMISSIONS[rule](parts)
    scorer, flow = own_scorer(rule), parts.flow() if uses_flow(rule) else None
    return lambda seed, bank_frames=1.0: scorer(flow, parts.settings) if flow else scorer(seed, bank_frames)


def rule_of(scorers: ScorerMaker | None) -> str | None:
    """The name of the rule that these follow, which a run records. A scorer need not have one."""
    return getattr(scorers(0), "rule", None) if scorers else None
