"""Loading what a `ModelSpec` names. ComfyUI has loaders of its own."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from ..devices import device_and_dtype, release_memory
from ..dino import load_dino
from ..errors import RecapError
from ..files import read_tensors
from ..helios.blocks import HeliosModels
from ..helios.model import Helios, fetch_helios, own_text_encoder, require_diffusers
from ..hub import TEXT_ENCODER_REPO, WAN_VAE, HubFile
from ..model.checkpoint import read_checkpoint
from ..model.load import load_transformer
from ..model.lora import is_own_lora, read_lora
from ..model.text import encode_prompts, read_prompts
from ..novelty.admission import ScorerParts, open_admission
from ..novelty.flow import Flow, Raft, dis, fetch_raft, load_raft
from ..novelty.flow_spec import FlowSpec
from ..novelty.scorer import NoveltySettings, ScorerMaker
from ..presets import HeliosBackbone
from ..request import Models
from ..rollout import AnyModels
from ..spec.models import ModelSpec, ScorerSpec
from ..start import build_encoder
from ..vae.stream import Decoder, build_decoder, check_vae
from ..vae.wan import WanEncoder

log = logging.getLogger(__name__)


def check_files(spec: ModelSpec, *, vae: bool = True) -> None:
    """Refuse a wrong model file before anything is downloaded or loaded. The files are mapped, not read."""
    if isinstance(spec.backbone, HeliosBackbone):
        require_diffusers()
        return
    if vae and spec.vae:
        blank = build_decoder(read_tensors(spec.vae), torch.device("meta"), torch.float32, spec.vae.name)
        check_vae(blank, spec.backbone, spec.vae.name)
    weights = read_checkpoint(spec.checkpoint, spec.backbone) if spec.checkpoint else None
    for lora in spec.loras:
        read_lora(lora, weights) if weights else read_tensors(lora)


def load_models(spec: ModelSpec, *, decoder: bool = True, scorer: bool = True) -> AnyModels:
    """Smallest first. A video without a bank needs no scorer, and latents alone need no decoder either."""
    backbone, (device, dtype) = spec.backbone, device_and_dtype(spec.device, spec.dtype)
    check_files(spec, vae=decoder or scorer)
    if backbone.terms and not spec.checkpoint:
        log.warning("%s: %s", backbone.name, backbone.terms)
    scorers = load_scorer(spec.scorer, device) if scorer else None
    if isinstance(backbone, HeliosBackbone):
        return HeliosModels(Helios(spec.checkpoint or fetch_helios(), dtype), device, scorers, spec)
    streaming = load_decoder(spec) if decoder or scorer else None
    checkpoint = _local(spec.checkpoint or backbone.checkpoint, "the checkpoint")
    transformer = load_transformer(checkpoint, device, dtype, backbone=backbone, loras=_loras(spec), fp8=spec.fp8)
    return Models(replace(transformer, attention=spec.attention), streaming, scorers, spec)


def load_decoder(spec: ModelSpec, vae: Path | None = None) -> Decoder:
    """`vae` takes the place of the spec's."""
    vae = vae or _vae(spec)
    return build_decoder(read_tensors(vae), *device_and_dtype(spec.device, spec.dtype), vae.name)


def load_flow(spec: FlowSpec, device: torch.device) -> Flow:
    return dis if spec.method == "dis" else Raft(load_raft(spec.weights or fetch_raft()).to(device), spec.iterations)


def load_scorer(spec: ScorerSpec, device: torch.device) -> ScorerMaker:
    settings = NoveltySettings(spec.entry_boost, spec.every_frame)
    parts = ScorerParts(partial(load_flow, spec.flow, device), partial(load_dino, spec.dino, device), settings)
    return open_admission(spec.admission, parts)


@contextmanager
def open_encoder(spec: ModelSpec) -> Iterator[WanEncoder]:
    vae = _vae(spec)
    yield build_encoder(read_tensors(vae), *device_and_dtype(spec.device, spec.dtype), vae.name)


def embed_texts(spec: ModelSpec, texts: Sequence[str]) -> list[Tensor]:
    """The text encoder is loaded for this call alone, so pass all that is needed at once."""
    backbone, source = spec.backbone, spec.text_encoder
    if backbone.prompts:
        known = read_prompts(backbone.prompts)
        if unknown := [text for text in texts if text not in known]:
            raise RecapError(f"{backbone.name} does not know {unknown[0]!r}. It knows: {'; '.join(known)}.")
        return [known[text] for text in texts]
    if not texts:
        return []
    if isinstance(backbone, HeliosBackbone) and spec.checkpoint and source == TEXT_ENCODER_REPO:
        source = own_text_encoder(spec.checkpoint) or source
    device, dtype = device_and_dtype(spec.device, spec.dtype)
    embeds = encode_prompts(texts, source, device, dtype)
    release_memory(device)
    return embeds


def _vae(spec: ModelSpec) -> Path:
    return _local(spec.vae or spec.backbone.vae or WAN_VAE, "the VAE")


def _loras(spec: ModelSpec) -> tuple[Path, ...]:
    """The backbone's own comes first, unless the user has named a copy of it."""
    own = spec.backbone.lora
    if own is None or any(is_own_lora(lora, spec.backbone) for lora in spec.loras):
        return spec.loras
    return (_local(own, "a LoRA"), *spec.loras)


def _local(file: Path | HubFile, what: str) -> Path:
    return file if isinstance(file, Path) else file.fetch(what)
