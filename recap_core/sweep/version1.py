"""Finding the videos that release 0.1.0 stored, whose folders are named by another digest."""

from dataclasses import asdict

from ..presets import BACKBONES
from ..spec.models import ModelSpec
from ..spec.video import VideoSpec
from .digests import SAMPLING, digest, folder_or_name, scorer_facts

DESCRIBING = ("weights_key", "vae", "prompts", "size", "trained_to_start")
TERMS = {"longlive": "Its weights are reported to be for non-commercial use only (CC BY-NC-SA 4.0)."}


def former_digest(models: ModelSpec, video: VideoSpec) -> str | None:
    """None where that release could not have made these videos. It let a user's LoRA displace the backbone's own."""
    name = video.backbone.name
    if name not in BACKBONES or len(models.loras) + bool(video.backbone.lora) > 1 or models.attention != "exact":
        return None
    options = {
        "backbone": name,
        "checkpoint": models.checkpoint,
        "lora": next(iter(models.loras), None),
        "vae": models.vae,
        "text_encoder": folder_or_name(models.text_encoder),
        "fp8": models.fp8,
        "dtype": models.dtype,
        "device": None,
        "compile": False,
    }
    options |= scorer_facts(models.scorer) if video.has_bank else {}
    backbone = {key: getattr(video.backbone, key) for key in SAMPLING + DESCRIBING} | {"terms": TERMS.get(name, "")}
    memory = asdict(video.memory) | ({"sink_strength": None} if video.memory.sink_strength == 1 else {})
    return digest(options, (video.frames, *video.size), backbone, memory)
