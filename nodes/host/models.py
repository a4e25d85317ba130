"""Turning the host's MODEL and VAE into what the core runs, within the host's memory rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import comfy.model_management
import torch

from ...recap_core.errors import RecapError
from ...recap_core.geometry import FRAMES_PER_LATENT
from ...recap_core.model.checkpoint import ADVICE, check_text_to_video
from ...recap_core.model.forward import Transformer
from ...recap_core.request import Models, Request, Tuning
from ...recap_core.sampling.fit import Needs
from ...recap_core.spec.video import VideoSpec
from ...recap_core.start import build_encoder
from ...recap_core.vae.stream import build_decoder
from ...recap_core.vae.wan import WanEncoder
from .settings import settings_of

STOCK_FORWARD_OPTIONS = ("patches", "patches_replace", "wrappers", "rope_options")
STOCK_SAMPLER_OPTIONS = (
    *("model_function_wrapper", "context_handler", "sampler_calc_cond_batch_function"),
    *("sampler_pre_cfg_function", "sampler_cfg_function", "sampler_post_cfg_function"),
)


def host_transformer(model: Any) -> Transformer:
    net: Any = getattr(model.model, "diffusion_model", None)
    if not all(hasattr(net, part) for part in ("time_projection", "patch_embedding", "blocks", "ffn_dim")):
        raise RecapError(f"The model is not a Wan model. {ADVICE}")
    check_text_to_video(dict(net.named_parameters()), "The model")
    if ignored := _ignored_patches(model):
        raise RecapError(
            f"The model carries patches that act on ComfyUI's own forward pass ({', '.join(ignored)}). "
            "This sampler has its own, where they would do nothing. Bypass the nodes that add them."
        )
    if _has_idle_lora(model):
        raise RecapError(
            "A LoRA on this model matches none of its layers, so it would do nothing. Bypass its loader, or if "
            "it was made for this backbone, choose it as 'backbone_lora' in Load Causal Backbone."
        )
    return Transformer(net, model.load_device, model.get_model_object("manual_cast_dtype") or model.model.get_dtype())


def _has_idle_lora(model: Any) -> bool:
    """The stock loaders only log that. In 0.12 they leave a clone with a new patch id and no new patch."""

    def changes(patcher: Any) -> tuple[Any, ...]:
        patches = (patcher.patches, patcher.weight_wrapper_patches)
        recast = patcher.object_patches.get("manual_cast_dtype", "unset")  # setting that also makes a new id
        return (recast, *(sum(map(len, kind.values())) for kind in patches))

    while (parent := model.parent) is not None:
        if model.patches_uuid != parent.patches_uuid and changes(model) == changes(parent):
            return True
        model = parent
    return False


def _ignored_patches(model: Any) -> list[str]:
    options = model.model_options
    return [
        *(name for name in STOCK_FORWARD_OPTIONS if options["transformer_options"].get(name)),
        *(name for name in STOCK_SAMPLER_OPTIONS if options.get(name)),
        *(str(name) for wrappers in model.wrappers.values() for name in wrappers),
        *(name for name in model.object_patches if name.endswith(("forward", "forward_orig"))),
    ]


@contextmanager
def loaded(model: Any, vae: Any, request: Request, tuning: Tuning) -> Iterator[tuple[Models, Tuning]]:
    """Have the host make room and place the weights. Our copy of the decoder leaves the device afterwards."""
    management, settings, cpu = comfy.model_management, settings_of(model), torch.device("cpu")
    transformer = host_transformer(model)
    decoder = build_decoder(vae.get_sd(), cpu, vae.vae_dtype)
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
        yield models, replace(tuning, free_bytes=model.get_free_memory(model.load_device))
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
