"""A LoRA's alpha where it is no tensor: in the file's header, or in PEFT's configuration beside the file."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors

from ..errors import RecapError
from ..files import DAMAGE

NESTED = ("lora_adapter_metadata", "lora_config", "peft_config", "adapter_config")  # header entries that hold JSON
ALPHAS = ("lora_alpha", "network_alpha", "alpha")


@dataclass(frozen=True)
class Scaling:
    alpha: float | None = None
    by_layer: Mapping[re.Pattern[str], float] = field(default_factory=dict)
    stabilised: bool = False  # rsLoRA divides by the rank's root

    def of(self, layer: str, rank: int) -> float:
        """The factor on `up @ down`. `layer` is named as in the file. With no alpha, alpha is the rank."""
        alpha = next((alpha for pattern, alpha in self.by_layer.items() if pattern.fullmatch(layer)), self.alpha)
        return (rank if alpha is None else alpha) / (rank**0.5 if self.stabilised else rank)


def read_scaling(path: Path, contents: Mapping[str, Any]) -> Scaling:
    """`contents` are the file's own, flattened: a torch file keeps its settings among its tensors."""
    stated: dict[str, Any] = {
        key: value for key, value in contents.items() if isinstance(value, int | float)
    } | _header(path)
    config = (path if path.is_dir() else path.parent) / "adapter_config.json"
    try:
        for entry in NESTED:
            stated |= json.loads(stated.get(entry, "{}"))
        if (path.is_dir() or path.stem == "adapter_model") and config.is_file():
            stated |= json.loads(config.read_bytes())
        settings = {key.rpartition(".")[2]: value for key, value in stated.items() if not key.startswith("text_enc")}
        # Converters from kohya's layout multiply alpha into the factors, and leave the header as it was.
        names = (*ALPHAS, "ss_network_alpha") if any(".lora_down." in key for key in contents) else ALPHAS
        alpha = next((float(settings[name]) for name in names if str(settings.get(name)) != "None"), None)
        patterns = (settings.get("alpha_pattern") or {}).items()
        by_layer = {re.compile(rf"(.*\.)?({pattern})"): float(value) for pattern, value in patterns}
    except (*DAMAGE, re.error) as error:
        raise RecapError(f"{path.name} states its alpha in a form that cannot be read: {error}") from error
    return Scaling(alpha, by_layer, str(settings.get("use_rslora")).lower() == "true")


def _header(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (safetensors.SafetensorError, OSError):  # a torch file or a folder, which has none
        return {}
