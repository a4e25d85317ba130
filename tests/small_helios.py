"""Seeded miniature Helios pipelines, saved in the published layout."""

from unittest.mock import patch

import numpy as np
import pytest
import torch

diffusers = pytest.importorskip("diffusers")


def lenient_numpy():
    """For building stock schedulers, which give `linspace` tensors. NumPy before 2.6 took them as these numbers."""
    linspace = np.linspace
    return patch("numpy.linspace", lambda start, stop, count: linspace(float(start), float(stop), count))


def stock_scheduler(kind, **config):
    with lenient_numpy():
        return kind(use_dynamic_shifting=True, **config)


def stock_pipeline(variant="Distilled", text_dim=32, gamma=0.33333, heads=2, head_dim=12, layers=2):
    torch.manual_seed(0)
    transformer = diffusers.HeliosTransformer3DModel(
        num_attention_heads=heads,
        attention_head_dim=head_dim,
        text_dim=text_dim,
        freq_dim=32,
        ffn_dim=heads * head_dim * 8 // 3,
        num_layers=layers,
        rope_dim=(head_dim // 3,) * 3,
    )
    vae = diffusers.AutoencoderKLWan(base_dim=3, dim_mult=[1, 1, 1, 1], num_res_blocks=1)
    parts = {"tokenizer": None, "text_encoder": None, "vae": vae.eval(), "transformer": transformer.eval()}
    if variant == "Base":
        scheduler = stock_scheduler(diffusers.HeliosScheduler, stages=1, stage_range=[0, 1])
        pipeline = diffusers.HeliosPipeline(scheduler=scheduler, **parts)
    else:
        distilled = variant == "Distilled"
        kind = diffusers.HeliosDMDScheduler if distilled else diffusers.HeliosScheduler
        scheduler = stock_scheduler(kind, stages=3, gamma=gamma)
        pipeline = diffusers.HeliosPyramidPipeline(
            scheduler=scheduler, is_distilled=distilled, is_cfg_zero_star=not distilled, **parts
        )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def embeds(seed, width=32):
    rows = torch.randn(1, 8, width, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.pad(rows, (0, 0, 0, 512 - 8))
