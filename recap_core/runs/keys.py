"""A key for each block of a request. Two blocks with the same key are the same, bit for bit."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from ..devices import device_name
from ..files.digests import digest
from ..model.text import live_rows
from ..request import Request, Tuning
from ..rollout import AnyModels


def block_keys(weights: str, models: AnyModels, request: Request, tuning: Tuning) -> list[str]:
    """`weights` is an exact digest of all the models. A key covers its own block's inputs, and the key before it.

    Whole values go in, so that a field which is added to one of them counts without being named here.
    """
    video, length, inputs = replace(request.video, seconds=1), request.backbone.block, request.inputs
    rounding = models.arithmetic(request.memory), _machine(models.device)
    made_with = weights, rounding, models.fingerprint, tuning.measure_attention
    key, keys = digest(made_with, video, request.negative, request.scores, request.held), []
    prompts = request.prompts_as_read
    for index in range(request.blocks):
        if prompt := prompts.get(index):
            prompt = replace(prompt, embeds=live_rows(prompt.embeds), seconds=0, label="", text="", announced=None)
        source = request.source and (request.source.block(index, length), request.source.strength)
        given = inputs.get(index)
        opens = index * length == min(request.seeds)
        pins = [replace(pin, seconds=0) for pin in request.pins_by_block.get(index, ())]
        key = digest(key, prompt, pins, request.seed_at(index), opens, source, given and (given.digest, given.bare))
        keys.append(key)
    return keys


def _machine(device: torch.device) -> tuple[object, ...]:
    """What else changes how a sum is rounded."""
    matmul = torch.backends.cuda.matmul
    flags = (
        "allow_fp16_accumulation",
        "allow_fp16_reduced_precision_reduction",
        "allow_bf16_reduced_precision_reduction",
    )
    kernels = torch.backends.cudnn.enabled, torch.backends.cudnn.benchmark, [getattr(matmul, f, None) for f in flags]
    cpu = (torch.get_num_threads(), torch.backends.cpu.get_cpu_capability()) if device.type == "cpu" else None
    return _code(), str(torch.__version__), torch.version.cuda, device_name(device), kernels, cpu


@cache
def _code() -> str:
    return digest([file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))])
