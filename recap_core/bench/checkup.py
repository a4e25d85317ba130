"""Checking an install end to end, on whatever weights and device it has."""

import platform
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

from ..devices import device_name, free_memory, total_ram
from ..generate import generate
from ..model.backends import choose_backend
from ..request import Request, Tuning
from ..rollout import AnyModels
from ..video.reader import VideoReader

PACKAGES = ("comfyui-recap-forcing", "torch", "torchvision", "numpy", "safetensors", "av", "transformers")
MIN_CONTRAST = 4  # levels of 255; a flat frame has none
MIN_COHERENCE = 0.8  # between neighbouring pixels, and between neighbouring frames; noise has little


@dataclass(frozen=True)
class Finding:
    passed: bool
    text: str


def describe_machine(device: torch.device, dtype: torch.dtype) -> list[str]:
    versions = {(each.name or "").lower(): each.version for each in metadata.distributions()}
    return [
        f"{platform.platform()}, Python {platform.python_version()}, {total_ram() / 1e9:.0f} GB of RAM",
        ", ".join(f"{name} {versions.get(name, 'absent')}" for name in PACKAGES),
        f"{device_name(device)}, {dtype}, {free_memory(device) / 1e9:.1f} GB free",
        f"CUDA {torch.version.cuda}, ROCm {torch.version.hip}, attention {choose_backend(device, dtype)}",
    ]


def check_run(models: AnyModels, request: Request, tuning: Tuning, video: Path, overwrite: bool) -> Iterator[Finding]:
    """Make the video, judge whether it looks like one, and make its start again another way."""
    device, times = models.device, [time.perf_counter()]
    result = generate(
        models, request, video, tuning=tuning, on_block=lambda _: times.append(time.perf_counter()), overwrite=overwrite
    )
    peak = f", {torch.cuda.max_memory_allocated(device) / 1e9:.1f} GB at the peak" if device.type == "cuda" else ""
    yield Finding(True, f"{request.blocks} blocks ran, in {1000 * np.median(np.diff(times)):.0f} ms each{peak}.")

    contrast, across, onward = [], [], []
    previous: np.ndarray | None = None
    for frame in VideoReader(video):
        grey = frame.mean(axis=-1)
        contrast.append(grey.std())
        across.append(_correlation(grey[:, 2:], grey[:, :-2]))
        onward.append(1.0 if previous is None else _correlation(grey, previous))
        previous = grey
    count = len(contrast)
    yield Finding(count == request.pictures, f"The file holds {count} of {request.pictures} frames.")
    yield Finding(min(contrast) >= MIN_CONTRAST, f"The flattest frame has a contrast of {min(contrast):.0f} levels.")
    space, motion = float(np.median(across)), float(np.median(onward))
    yield Finding(
        min(space, motion) >= MIN_COHERENCE,
        f"Neighbouring pixels correlate at {space:.2f} and neighbouring frames at {motion:.2f}; noise gives less.",
    )
    if result.trace.capacity:
        fired = float((result.trace.scores[1:] > 0).float().mean())
        yield Finding(fired < 0.9, f"{fired:.1%} of patches scored as new; ordinary footage gives about 8%.")

    shorter = replace(request, pictures=request.backbone.frames_before(min(request.blocks, 3)))
    again = generate(models, shorter, tuning=Tuning(cache_in_ram=True, decoder_in_ram=True)).latents
    gap = float((again - result.latents[:, : shorter.latent_frames]).norm() / again.norm())
    yield Finding(gap == 0, f"A shorter run with its caches in RAM differs by {gap:.1e}.")


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a.ravel(), b.ravel())[0, 1]) if a.std() and b.std() else 0.0
