"""From what a user asks for to a video. Nodes, commands and sweeps all come this way."""

from ..errors import RecapError
from ..memory import MemorySettings
from ..novelty.flow_spec import FlowSpec
from ..presets import BACKBONES
from ..spec.models import ModelSpec, ScorerSpec
from ..spec.video import VideoSpec
from .build import Reference, Restyle, Start, build_request
from .load import embed_texts, load_models
from .make import make_video

__all__ = [
    "BACKBONES",
    "FlowSpec",
    "MemorySettings",
    "ModelSpec",
    "RecapError",
    "Reference",
    "Restyle",
    "ScorerSpec",
    "Start",
    "VideoSpec",
    "build_request",
    "embed_texts",
    "load_models",
    "make_video",
]
