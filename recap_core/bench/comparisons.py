"""Two side checks: the decoder against diffusers', and RAM over a long run."""

import os
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import torch

from ..geometry import LATENT_CHANNELS, Grid
from ..model.skeleton import WanShape
from ..novelty.flow import Raft
from ..novelty.scorer import flow_scorers
from ..request import Models
from ..rollout import rollout
from ..vae.stream import Decoder, DecoderStream
from .timing import Stopwatch
from .workload import Workload, random_raft


@torch.inference_mode()
def decoder_over_diffusers(decoder: Decoder, workload: Workload, watch: Stopwatch, dtype: torch.dtype) -> float | None:
    """Our time over that of `AutoencoderKLWan.decode` for the same latents, or None without diffusers."""
    if find_spec("diffusers") is None:
        return None
    from diffusers import AutoencoderKLWan

    theirs = torch.nn.Module.to(AutoencoderKLWan(base_dim=workload.decoder_width), watch.device, dtype)
    size = (LATENT_CHANNELS, 3 * min(watch.blocks, 7), *Grid.of(workload.width, workload.height).latent_size)
    latents = torch.randn(size, device=watch.device)
    calls = (lambda: DecoderStream(decoder)(latents), lambda: theirs.decode(latents[None].to(dtype)))
    ours, reference = (min(watch.seconds(call) for _ in range(watch.warm_up)) for call in calls)
    return ours / reference


def ram_growth(device: torch.device, dtype: torch.dtype, blocks: tuple[int, int]) -> int | None:
    """Bytes by which the process grows between two blocks of a small rollout, or None but on Linux."""
    status = Path("/proc/self/statm")
    if not status.exists():
        return None
    workload = Workload(32, 32, WanShape(dim=128, ffn_dim=128, layers=2), decoder_width=4)
    models = workload.models(device, dtype)
    scorer = flow_scorers(Raft(random_raft(device).model, iterations=1))
    run = islice(rollout(Models(models.transformer, models.decoder, scorer), workload.request()), blocks[1])
    pages = [int(status.read_text().split()[1]) for block in run if block.index + 1 in blocks]
    return (pages[1] - pages[0]) * os.sysconf("SC_PAGE_SIZE")
