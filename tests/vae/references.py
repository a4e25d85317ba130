"""Narrow VAEs of both families, and what diffusers makes of a whole clip with them."""

import re
from functools import cache

import torch
from diffusers import AutoencoderKLWan
from diffusers.loaders.single_file_utils import convert_wan_vae_to_diffusers

from recap_core.vae.scale import STATISTICS
from recap_core.vae.stream import build_decoder
from recap_core.vae.wan import WAN_21, WAN_22, WanDecoder, WanEncoder
from tests import golden_cases as golden
from tests.small_models import vae_weights

FAMILIES = {"2.1": WAN_21, "2.2": WAN_22}
RESIDUAL_NAMES = {"residual.0": "norm1", "residual.2": "conv1", "residual.3": "norm2", "residual.6": "conv2"}


@cache
def weights(family, width=8):
    """As published, Wan 2.2's encoder is narrower than its decoder."""
    if family is WAN_21:
        return vae_weights(width)
    decoder = golden.seeded_weights(lambda: WanDecoder(width, family))
    damped = {"decoder.head.2.weight": 0.7 * decoder["decoder.head.2.weight"]}
    return decoder | damped | golden.seeded_weights(lambda: WanEncoder(5 * width // 8, family))


def decoder(family, dtype=torch.float32, width=8):
    return build_decoder(weights(family, width), golden.CPU, dtype)


@cache
def reference(family, width=8):
    published = weights(family, width)
    if family is WAN_21:
        vae, renamed = AutoencoderKLWan(base_dim=width), convert_wan_vae_to_diffusers(dict(published))
    else:
        mean, std = STATISTICS[48]  # diffusers has no default for these; the host tests hold them to ComfyUI's
        shape = {"z_dim": 48, "is_residual": True, "in_channels": 12, "out_channels": 12, "patch_size": 2}
        vae = AutoencoderKLWan(5 * width // 8, width, **shape, latents_mean=mean, latents_std=std)
        renamed = convert_wan_vae_to_diffusers({k: v for k, v in published.items() if "samples." not in k})
        renamed |= {_stage_name(key): value for key, value in published.items() if "samples." in key}
    vae.load_state_dict(renamed)
    return vae.eval().requires_grad_(False)


def _stage_name(key):
    """diffusers' converter does not know Wan 2.2's nested stages."""
    half, way, stage, index, rest = re.fullmatch(r"(\w+)\.(up|down)samples\.(\d)\.\w+\.(\d)\.(.*)", key).groups()
    if rest.startswith(("resample", "time_conv")):
        return f"{half}.{way}_blocks.{stage}.{way}sampler.{rest}"
    layer, tensor = rest.rsplit(".", 1)
    return f"{half}.{way}_blocks.{stage}.resnets.{index}.{RESIDUAL_NAMES.get(layer, 'conv_shortcut')}.{tensor}"


def _statistics(vae):
    return (torch.tensor(x).view(-1, 1, 1, 1) for x in (vae.config.latents_mean, vae.config.latents_std))


@cache
def decoded(family, batch, size, width=8):
    """Latents, and their frames in -1..1."""
    vae, latents = reference(family, width), golden.draw("latents", batch, family.channels, *size)
    mean, std = _statistics(vae)
    frames = vae.decode(latents * std + mean).sample.movedim(1, -1)
    assert (frames.abs() < 1).float().mean() > 0.9
    return latents, frames


@cache
def encoded(family, batch, size, width=8):
    """Frames, and their latents."""
    vae, frames = reference(family, width), golden.draw("frames", batch, *size, 3).tanh()
    mean, std = _statistics(vae)
    return frames, (vae.encode(frames.movedim(-1, 1)).latent_dist.mode() - mean) / std
