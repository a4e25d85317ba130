"""The settings that ride on a MODEL from node to node."""

from dataclasses import dataclass, field, replace
from typing import Any

from ...recap_core.memory.policy import BASELINE, MemorySettings
from ...recap_core.spec.models import ModelSpec
from .scorer import HostScorer

KEY = "recap_forcing"


@dataclass(frozen=True)
class ModelSettings:
    backbone: str | None = None
    memory: MemorySettings = BASELINE
    wants_sink: bool = False  # Recap Sink Reinforce gives one to a backbone that has none, at any strength
    scorer: HostScorer = field(default_factory=HostScorer)
    files: ModelSpec = field(default_factory=ModelSpec)  # as far as our loader knows them
    notes: tuple[str, ...] = ()  # what the loader has to say about its file


def settings_of(model: Any) -> ModelSettings:
    return model.get_attachment(KEY) or ModelSettings()


def with_settings(model: Any, **changes: Any) -> Any:
    """A clone of the model. Attachments pass through other packs' clones without being copied."""
    clone = model.clone()
    clone.set_attachments(KEY, replace(settings_of(model), **changes))
    return clone
