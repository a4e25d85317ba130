"""DINOv2 features, which tell whether two images or patches show the same thing."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from .errors import RecapError, require
from .files import check_finite
from .hub import HubFile
from .paths import typed_path

DINO_REPO = "facebook/dinov2-small"
DINO_PATCH = 14
KINDS = ("dinov2", "dinov2_with_registers")  # transformers' model types
FILES = ("config.json", "model.safetensors")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


@dataclass(frozen=True)
class Dino:
    model: nn.Module
    name: str

    @torch.no_grad()
    def __call__(self, images: Tensor, rows: int, cols: int) -> tuple[Tensor, Tensor]:
        """From `[n, h, w, 3]` bytes: class features `[n, d]` and patch features `[n, rows, cols, d]`.

        Each image is stretched to the grid. Features are float32, of length 1, on the model's device.
        """
        weight = next(self.model.parameters())
        batch = images.to("cpu" if weight.is_mps else weight.device).movedim(-1, 1) / 255  # MPS cannot antialias
        batch = nn.functional.interpolate(batch, (rows * DINO_PATCH, cols * DINO_PATCH), mode="bicubic", antialias=True)
        mean, std = batch.new_tensor([MEAN, STD])[..., None, None]
        tokens = self.model(((batch - mean) / std).to(weight)).last_hidden_state
        tokens = nn.functional.normalize(tokens.float(), dim=-1)
        return tokens[:, 0], tokens[:, -rows * cols :].unflatten(1, (rows, cols))


def load_dino(source: str = DINO_REPO, device: torch.device | None = None) -> Dino:
    """`source` is a folder in transformers' layout, or a hub name, which is downloaded once."""
    transformers = require("transformers")
    folder = typed_path(source)
    if not folder.is_dir():
        folder = _fetch(source)
    try:
        local = {"local_files_only": True, "trust_remote_code": False}
        config = transformers.AutoConfig.from_pretrained(folder, **local)
        if config.model_type not in KINDS:
            raise ValueError(f"it is a {config.model_type} model.")
        if config.patch_size != DINO_PATCH:
            raise ValueError(f"its patches have {config.patch_size} pixels a side, not {DINO_PATCH}.")
        model, report = transformers.AutoModel.from_pretrained(
            folder, config=config, use_safetensors=True, output_loading_info=True, **local
        )
    except Exception as error:  # transformers, the hub and safetensors each have errors of their own
        raise RecapError(f"{source} cannot be loaded as DINOv2: {str(error).splitlines()[0]}") from error
    if report["missing_keys"]:
        raise RecapError(f"{source} is not a complete DINOv2 model: it lacks {min(report['missing_keys'])}.")
    check_finite(model.parameters(), source)
    return Dino(model.to(device).eval().requires_grad_(False), source)


def _fetch(repo: str) -> Path:
    try:
        return [HubFile(repo, name).fetch("the DINOv2 model") for name in FILES][-1].parent
    except RecapError as error:
        raise RecapError(
            f"{repo} is not a folder, and could not be downloaded ({type(error.__cause__).__name__}). "
            f"Save {' and '.join(FILES)} of a DINOv2 model in a folder, and name that."
        ) from error
