"""The settings that ride on a MODEL from node to node."""

from dataclasses import dataclass, replace
from typing import Any

from ...recap_core.memory.policy import BASELINE, MemorySettings
from ...recap_core.novelty.scorer import ScorerMaker

KEY = "recap_forcing"


@dataclass(frozen=True)
class ModelSettings:
    backbone: str | None = None
    memory: MemorySettings = BASELINE
    scorer: ScorerMaker | None = None
    scorer_models: tuple[Any, ...] = ()  # patchers that the host must load for the scorer


def settings_of(model: Any) -> ModelSettings:
    return model.get_attachment(KEY) or ModelSettings()


def with_settings(model: Any, **changes: Any) -> Any:
    """A clone of the model. Attachments pass through other packs' clones without being copied."""
    clone = model.clone()
    clone.set_attachments(KEY, replace(settings_of(model), **changes))
    return clone
