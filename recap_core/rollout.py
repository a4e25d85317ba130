"""The one rollout: an iterator of finished blocks, in memory that does not grow."""

from collections.abc import Generator

import torch

from .errors import RecapError
from .model.fingerprint import Fingerprint
from .novelty.admission import rule_of
from .request import Models, Request, Tuning
from .sampling.block import Block, StageHook
from .sampling.causal import causal_blocks


@torch.inference_mode()
def rollout(
    models: Models, request: Request, tuning: Tuning | None = None, on_stage: StageHook | None = None
) -> Generator[Block, None, None]:
    check_model(models, request)
    yield from causal_blocks(models, request, tuning or Tuning(), on_stage or (lambda stage: None))


def check_model(models: Models, request: Request) -> None:
    """Refuse to go on from frames that another model made, or that were scored on another rule's scale."""
    if (past := request.past) is None:
        return
    if not (found := Fingerprint.of(models.transformer)).matches(past.fingerprint):
        raise RecapError(
            f"{past.name} was made with another model: this one's output differs from it by "
            f"{found.distance(past.fingerprint):.1%}. Use the same checkpoint, LoRAs, LoRA strengths and "
            "weight format. To change models midway, start from the run's latents instead."
        )
    if past.admission and (rule := rule_of(models.scorer)) and rule != past.admission:
        raise RecapError(
            f"{past.name} was made with admission {past.admission}, not {rule}. "
            "Use the same rule. To change it midway, start from the run's latents instead."
        )
