"""ComfyUI's `.latent` files, which hold `[1, channels, latent frames, h, w]` in the VAE's scale."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from .errors import RecapError
from .files import read_tensor
from .paths import atomic
from .vae.scale import STATISTICS
from .vae.wan import to_model_scale, to_vae_scale


def save_latents(path: Path, latents: Tensor) -> None:
    """Store `[channels, latent frames, h, w]` latents, given in the transformer's scale."""
    # Without the empty marker, ComfyUI would rescale the tensor as a Stable Diffusion 1 latent.
    tensors = {
        "latent_tensor": to_vae_scale(latents)[None].contiguous(),
        "latent_format_version_0": torch.empty(0),
    }
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors))


def load_latents(path: Path) -> Tensor:
    return from_host_latent(read_tensor(path, "latent_tensor"), path.name)


def from_host_latent(samples: Tensor, name: str) -> Tensor:
    """One video's LATENT as `[channels, latent frames, h, w]` in the transformer's scale."""
    if samples.ndim != 5 or len(samples) != 1 or samples.shape[1] not in STATISTICS or not samples.numel():
        raise RecapError(f"{name} holds a {list(samples.shape)} tensor, not the latents of one Wan video.")
    return to_model_scale(samples[0].float().cpu())
