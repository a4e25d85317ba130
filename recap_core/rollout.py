"""The one rollout: an iterator of finished blocks, in memory that does not grow."""

from collections.abc import Generator

import torch

from .errors import RecapError
from .helios.blocks import HeliosModels, helios_blocks
from .model.checkpoint import check_channels
from .novelty.admission import rule_of
from .presets import HeliosBackbone
from .request import Models, Request, Tuning
from .request.inputs import Past
from .sampling.block import Block, StageHook
from .sampling.causal import causal_blocks
from .sampling.fit import place
from .spec.video import VideoSpec
from .vae.stream import check_vae

AnyModels = Models | HeliosModels


@torch.inference_mode()
def rollout(
    models: AnyModels,
    request: Request,
    tuning: Tuning | None = None,
    on_stage: StageHook | None = None,
    *,
    frames_from: int = 0,
) -> Generator[Block, None, None]:
    """Blocks before `frames_from` may come without frames, which saves decoding those that are known."""
    tuning, on_stage = tuning or Tuning(), on_stage or (lambda stage: None)
    check_models(models, request.video, tuning, request.past)
    if isinstance(models, HeliosModels):
        yield from helios_blocks(models, request, tuning, on_stage)
    else:
        yield from causal_blocks(models, request, tuning, on_stage, frames_from)


def check_models(models: AnyModels, video: VideoSpec, tuning: Tuning, past: Past | None = None) -> None:
    """Refuse a video that would not fit, or that goes on from what another model or admission rule made."""
    if isinstance(models, HeliosModels) != isinstance(video.backbone, HeliosBackbone):
        raise RecapError(f"The models that are loaded are not those of {video.backbone.name}.")
    if isinstance(models, Models):
        check_channels(models.transformer.shape.channels, video.backbone, "The model")
        if models.decoder:
            check_vae(models.decoder, video.backbone)
        place(models, video, tuning)
    if past is None:
        return
    if not models.fingerprint.matches(past.fingerprint):
        raise RecapError(
            f"{past.name} was made with another model: this one's output differs from it by "
            f"{models.fingerprint.distance(past.fingerprint):.1%}. Use the same checkpoint, LoRAs, LoRA strengths "
            "and weight format. To change models midway, start from the run's latents instead."
        )
    if past.admission and (rule := rule_of(models.scorer)) and rule != past.admission:
        raise RecapError(
            f"{past.name} was made with admission {past.admission}, not {rule}. "
            "Use the same rule. To change it midway, start from the run's latents instead."
        )
