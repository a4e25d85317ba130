"""Opening a Helios folder, and placing its weights."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ..devices import release_memory
from ..errors import RecapError, require
from ..presets import HELIOS_VARIANTS, HeliosBackbone
from .schedulers import on_any_numpy

REPO = "BestWishYsh/Helios-Distilled"
INDEX = "model_index.json"
MODEL_FILES = ("config.json", "*.safetensors")
PARTS = {"scheduler": ("scheduler_config.json",), "transformer": MODEL_FILES, "vae": MODEL_FILES}
FILES = (INDEX, *(f"{part}/*" for part in PARTS))  # all that is read
PIPELINES = {"HeliosPipeline": (), "HeliosPyramidPipeline": ("is_cfg_zero_star", "is_distilled")}
SCHEDULERS = ("HeliosScheduler", "HeliosDMDScheduler")
GAMMA = 0.33333  # at exactly 1/3 the pyramid's noise covariance is singular, and its Cholesky step can fail


def read_index(folder: Path) -> dict[str, Any]:
    """A Helios folder's own description. Only classes named in this module are ever built from it."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
        known = index["_class_name"] in PIPELINES and index["scheduler"][1] in SCHEDULERS
    except (OSError, ValueError, LookupError, TypeError):
        known = False
    if not known:
        raise RecapError(f"{folder} is not a Helios folder. It needs {', '.join(FILES)}, as in {REPO}.")
    return index


def backbone_of(folder: Path) -> HeliosBackbone:
    """It reads no weights, and refuses a folder that lacks a part."""
    index = read_index(folder)
    for part, patterns in PARTS.items():
        if lacking := [pattern for pattern in patterns if not any((folder / part).glob(pattern))]:
            raise RecapError(f"{folder.name} lacks {part}/{lacking[0]}. Download it from the same model page.")
    pyramid = "Distilled" if index.get("is_distilled") else "Mid"
    return HELIOS_VARIANTS["Base" if index["_class_name"] == "HeliosPipeline" else pyramid]


def own_text_encoder(folder: Path) -> str | None:
    """A whole Helios folder brings Wan's UMT5 along, which saves its download."""
    whole = all(any(folder.glob(part)) for part in ("tokenizer/*", "text_encoder/*.safetensors"))
    return str(folder) if whole else None


def fetch_helios() -> Path:
    hub = require("huggingface_hub")
    try:
        return Path(hub.snapshot_download(REPO, allow_patterns=list(FILES)))
    except Exception as error:  # the hub's HTTP client and its errors differ between versions
        raise RecapError(
            f"Could not download {REPO} ({type(error).__name__}). Fetch it yourself and give it as the checkpoint."
        ) from error


def require_diffusers() -> ModuleType:
    require("accelerate")
    diffusers = require("diffusers")
    if not hasattr(diffusers, "HeliosPyramidPipeline"):
        raise RecapError(f"diffusers {diffusers.__version__} has no Helios. Run: pip install -U diffusers")
    return diffusers


class Helios:
    """A pipeline without its text encoder. Between runs its weights are in RAM."""

    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        index, self.backbone = read_index(folder), backbone_of(folder)
        diffusers = require_diffusers()
        try:
            scheduler = on_any_numpy(getattr(diffusers, index["scheduler"][1])).from_pretrained(
                folder, subfolder="scheduler"
            )
            vae = _load(diffusers.AutoencoderKLWan, folder / "vae", torch.float32)
            transformer = _load(diffusers.HeliosTransformer3DModel, folder / "transformer", dtype)
        except (OSError, ValueError, RuntimeError) as error:
            raise RecapError(f"{folder.name} cannot be loaded: {str(error).splitlines()[0]}") from error
        if transformer.config.is_amplify_history:
            raise RecapError(f"{folder.name} scales its history keys (is_amplify_history). Use a published Helios.")
        if math.isclose(scheduler.config.gamma, 1 / 3, rel_tol=1e-6):
            scheduler = scheduler.from_config(scheduler.config, gamma=GAMMA)
        # Mid's guidance takes a flat view of the output, which is not contiguous in a stage one patch wide.
        transformer.register_forward_hook(lambda _module, _inputs, output: (output[0].contiguous(),))
        switches = {name: bool(index.get(name)) for name in PIPELINES[index["_class_name"]]}
        self.pipeline = getattr(diffusers, index["_class_name"])(
            tokenizer=None, text_encoder=None, vae=vae, scheduler=scheduler, transformer=transformer, **switches
        )
        self.pipeline.set_progress_bar_config(disable=True)
        self.offloaded = False

    @property
    def weight_bytes(self) -> int:
        return sum(w.nbytes for part in (self.pipeline.transformer, self.pipeline.vae) for w in part.parameters())

    @contextmanager
    def on(self, device: torch.device, offload: bool) -> Iterator[None]:
        """With `offload`, each layer visits the device when it is called. diffusers cannot undo that, so it lasts."""
        transformer, streams = self.pipeline.transformer, device.type == "cuda"
        if offload and not self.offloaded:
            transformer.enable_group_offload(
                device, torch.device("cpu"), "leaf_level", use_stream=streams, record_stream=streams
            )
            self.offloaded = True
        resident = torch.nn.ModuleList([self.pipeline.vae] if self.offloaded else [self.pipeline.vae, transformer])
        try:
            resident.to(device)
            yield
        finally:
            self.pipeline.vae.clear_cache()  # a cancelled decode leaves its state behind
            resident.cpu()
            release_memory(device)


def _load(kind: Any, folder: Path, dtype: torch.dtype) -> Any:
    model, report = kind.from_pretrained(
        folder, torch_dtype=dtype, use_safetensors=True, local_files_only=True, output_loading_info=True
    )
    if report["missing_keys"]:
        raise RecapError(f"The {folder.name} of {folder.parent.name} lacks {min(report['missing_keys'])}.")
    return model
