"""DINOv2 as nodes offer it: the published model, or a folder in `models/dinov2`."""

from pathlib import Path
from typing import Any

import folder_paths
from torch import nn

from ...recap_core.dino import DINO_REPO, FILES, Dino, load_dino
from ...recap_core.errors import RecapError
from ...recap_core.hub import HubFile
from .helpers import helper_patcher


def dino_sources() -> dict[str, str]:
    """What `load_dino` takes, by the name that a combo shows."""
    configs = sorted(Path(folder_paths.models_dir, "dinov2").glob("*/config.json"))
    return {DINO_REPO: DINO_REPO} | {config.parent.name: str(config.parent) for config in configs}


def open_dino(choice: str) -> tuple[Dino, tuple[Any, ...]]:
    """The model, and the patchers to pass to `load_helpers` before calling it."""
    if choice not in (sources := dino_sources()):
        raise RecapError(f"There is no DINOv2 folder named {choice!r} in models/dinov2.")
    if choice == DINO_REPO:
        _fetch()
    dino = load_dino(sources[choice])
    # The wrapper lets the host assign `device`, which transformers' models forbid.
    return dino, (helper_patcher(nn.Sequential(dino.model)),)


def _fetch() -> None:
    files = [HubFile(DINO_REPO, name) for name in FILES]
    try:
        for file in files:
            file.fetch("DINOv2")
    except RecapError as error:
        raise RecapError(
            f"DINOv2 could not be downloaded. Save {' and '.join(file.url for file in files)} in "
            f"{Path(folder_paths.models_dir, 'dinov2', 'small')}, press R, and choose 'small' as the model."
        ) from error
