"""Our streaming decoder from the host's VAE, whose weights the host has cast from their file's precision."""

from typing import Any

import torch

from ...recap_core.vae.stream import Decoder, build_decoder
from ...recap_core.vae.tiny import MARK, came_from_float16
from ...recap_core.vae.wan import WAN_21


def host_decoder(vae: Any) -> Decoder:
    """On the CPU."""
    weights = vae.get_sd()
    light = None
    if MARK in weights and vae.latent_channels == WAN_21.channels:
        light = vae.first_stage_model.latent_format is None  # the host's own verdict on the file
    elif MARK in weights:  # it gives none on Wan 2.2's two
        light = not came_from_float16(weights["decoder.3.conv.0.weight"])
    return build_decoder(weights, torch.device("cpu"), vae.vae_dtype, light=light)
