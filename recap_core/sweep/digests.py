"""Short names for all that decides a video or a measurement. A file counts by its contents, not by where it lies."""

import hashlib
import json
from dataclasses import asdict, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import RecapError
from ..novelty.admission import uses_flow
from ..spec.models import ModelSpec, ScorerSpec
from ..spec.video import VideoSpec

MODEL_FOLDERS = ("", "text_encoder/", "tokenizer/")  # where transformers looks within one
MODEL_SUFFIXES = (".json", ".safetensors", ".bin", ".model")
SAMPLING = ("name", "checkpoint", "lora", "block", "window", "sink", "positions", "sigmas", "first_sigmas", "recache")


def digest(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=_plain).encode()).hexdigest()[:12]


def folder_or_name(source: str | None) -> Path | str | None:
    return Path(source) if source and Path(source).is_absolute() else source


def setting_digest(models: ModelSpec, video: VideoSpec) -> str:
    """Of all that decides a setting's videos, apart from the prompt and the seed."""
    backbone, checkpoint = asdict(video.backbone), models.checkpoint
    sampling = {key: backbone[key] for key in (*SAMPLING, "steps", "guidance") if key in backbone}
    parts = (
        [part for part in sorted(checkpoint.iterdir()) if part.is_dir()] if checkpoint and checkpoint.is_dir() else []
    )
    files = checkpoint, parts, models.loras, models.vae, folder_or_name(models.text_encoder)
    scorer = scorer_facts(models.scorer) if video.has_bank else None
    precision = models.fp8, models.attention, models.dtype
    return digest(sampling, files, precision, scorer, video.frames, video.size, video.memory)


def scorer_facts(scorer: ScorerSpec) -> dict[str, Any]:
    """Less the models that its rule does not use."""
    facts = {"admission": scorer.admission, "entry_boost": scorer.entry_boost, "every_picture": scorer.every_frame}
    if uses_flow(scorer.admission):
        flow = scorer.flow
        return facts | {"flow": flow.method, "flow_weights": flow.weights, "flow_iterations": flow.iterations}
    return facts | ({"dino": folder_or_name(scorer.dino)} if scorer.admission == "dino" else {})


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if value.is_dir():
        files = (file for part in MODEL_FOLDERS for kind in MODEL_SUFFIXES for file in value.glob(f"{part}[!.]*{kind}"))
        return {file.relative_to(value).as_posix(): file for file in files}
    if not value.is_file():
        raise RecapError(f"There is no file at {value}.")
    return _contents(value, value.stat().st_mtime_ns)


@cache
def _contents(path: Path, changed: int) -> str:
    contents = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            contents.update(chunk)
    return contents.hexdigest()
