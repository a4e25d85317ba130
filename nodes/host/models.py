"""Turning the host's MODEL and VAE into what the core runs, within the host's memory rules."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

import comfy.model_management
import torch

from ...recap_core.errors import RecapError
from ...recap_core.geometry import FRAMES_PER_LATENT
from ...recap_core.model.checkpoint import ADVICE, check_text_to_video
from ...recap_core.model.forward import Transformer
from ...recap_core.model.published import check_published
from ...recap_core.presets import Backbone
from ...recap_core.request import Models, Request, Tuning
from ...recap_core.sampling.fit import Needs
from ...recap_core.spec.video import VideoSpec
from ...recap_core.start import build_encoder
from ...recap_core.vae.wan import WanEncoder, to_model_scale
from .attention import attention_choice
from .graph import upstream
from .loras import check_loras
from .patches import check_patches
from .settings import settings_of
from .vaes import host_decoder

log = logging.getLogger(__name__)


def host_transformer(model: Any) -> Transformer:
    net, dtype = _net(model), model.get_model_object("manual_cast_dtype") or model.model.get_dtype()
    return Transformer(net, model.load_device, dtype, attention_choice(model))


def _net(model: Any) -> Any:
    net: Any = getattr(model.model, "diffusion_model", None)
    if not all(hasattr(net, part) for part in ("time_projection", "patch_embedding", "blocks", "ffn_dim")):
        raise RecapError(f"The model is not a Wan model. {ADVICE}")
    check_text_to_video(dict(net.named_parameters()), "The model")
    return model.get_model_object("diffusion_model")  # another branch's patch may be in its place just now


def model_notes(model: Any) -> list[str]:
    """What a user should be told about a MODEL. One with a patch or a LoRA that cannot act is refused."""
    _net(model)
    return [*settings_of(model).notes, *check_patches(model), *check_loras(model)]


def check_backbone(model: Any, backbone: Backbone) -> None:
    """Hold another loader's file name against the sampler's choice. Our own loader has checked its file."""
    for _, inputs in upstream():
        if isinstance(name := inputs.get("unet_name"), str):
            check_published(PureWindowsPath(name), backbone)  # which takes either slash


def given_latents(model: Any) -> torch.Tensor | None:
    """The image that the host's ARVideoI2V has put on the model, as `[16, 1, h, w]` in the transformer's scale."""
    latents = model.model_options["transformer_options"].get("ar_config", {}).get("initial_latent")
    return None if latents is None else to_model_scale(latents[0].float().cpu())


def spare_memory(free: int, coming: int, least: int) -> int:
    """What a run may take of `free` bytes, when `coming` bytes of weights have yet to be paid for out of them.

    The weights give way to the `least` that the run needs, as the host streams those that find no room.
    """
    return max(free - coming, min(free, least))


def _coming_weights(model: Any) -> int:
    """Dynamic VRAM loads weights on first use, and counts even those that it has loaded as free."""
    if not model.is_dynamic():
        return 0
    on_device = sum(weight.numel() for weight in model.model.parameters()) * model.model.get_dtype().itemsize
    return max(0, min(model.model_size(), on_device) - model.model.model_loaded_weight_memory)


@contextmanager
def loaded(model: Any, vae: Any, request: Request, tuning: Tuning) -> Iterator[tuple[Models, Tuning]]:
    """Have the host make room and place the weights. Our copy of the decoder leaves the device afterwards."""
    management, settings, cpu = comfy.model_management, settings_of(model), torch.device("cpu")
    for note in model_notes(model):
        log.warning("%s", note)
    transformer = host_transformer(model)
    decoder = host_decoder(vae)
    spec = replace(settings.files, backbone=request.backbone, scorer=settings.scorer.spec)
    models = Models(transformer, decoder, settings.scorer.maker, spec)
    needs, weights = (
        Needs.of(models, request.video, request.pinned_patches),
        sum(weight.nbytes for weight in decoder.parameters()),
    )
    management.load_models_gpu(
        [model, *settings.scorer.patchers],
        memory_required=weights + needs.most,
        minimum_memory_required=weights + needs.least,
    )
    try:
        for patcher in settings.scorer.patchers:
            patcher.model.to(model.load_device)  # plain modules, which cannot run half offloaded
        decoder.to(model.load_device)
        free = spare_memory(model.get_free_memory(model.load_device), _coming_weights(model), needs.least)
        yield models, replace(tuning, free_bytes=free)
    finally:
        decoder.to(cpu)
        management.soft_empty_cache()


@contextmanager
def host_encoder(vae: Any, video: VideoSpec) -> Iterator[WanEncoder]:
    """Our streaming copy of the VAE's encoder, on the device for as long as the body lasts."""
    encoder = build_encoder(vae.get_sd(), torch.device("cpu"), vae.vae_dtype)
    one_frame = (1, 3, 1 + FRAMES_PER_LATENT, *reversed(video.size))
    comfy.model_management.free_memory(vae.memory_used_encode(one_frame, vae.vae_dtype), vae.device)
    try:
        yield encoder.to(vae.device)
    finally:
        encoder.cpu()
        comfy.model_management.soft_empty_cache()
