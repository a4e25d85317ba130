"""The golden cases' seeded inputs, as tensors, files and requests."""

import json
import math
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from recap_core.geometry import frames_in
from recap_core.memory import MemorySettings
from recap_core.model.load import build_transformer
from recap_core.model.skeleton import WanShape, WanSkeleton
from recap_core.presets import SELF_FORCING
from recap_core.request import Prompt, Request

FOLDER = Path(__file__).with_name("golden")
CASES = json.loads((FOLDER / "cases.json").read_text())["cases"]
TOLERANCE = 1e-4
SHAPE = WanShape(dim=256, ffn_dim=512, layers=2)
CPU = torch.device("cpu")


def distance(found, expected):
    assert found.shape == expected.shape
    return float((found.double() - expected.double()).norm() / expected.double().norm())


def draw(key, *size, seed=1):
    stream = np.random.RandomState((zlib.crc32(key.encode()) + seed) % 2**32)
    return torch.from_numpy(stream.standard_normal(size).astype(np.float32))


def seeded_weight(key, size, seed=1):
    x = draw(key, *size, seed=seed)
    for ending, mean, spread in ((".bias", 0, 0.1), (".modulation", 0, 0.5), (".norm_q.weight", 3, 0.1)):
        if key.endswith(ending):
            return mean + spread * x
    if len(size) == 1 or key.endswith(".gamma"):
        return 1 + 0.1 * x
    return x * ((0.25 if ".lora_B." in key else 1) / math.sqrt(math.prod(size[1:])))


def seeded_weights(build, seed=1):
    """Seeded values for every tensor of the module that `build` makes."""
    with torch.device("meta"):
        layout = build().state_dict()
    return {key: seeded_weight(key, like.shape, seed) for key, like in layout.items()}


@cache
def weights(shape=SHAPE):
    return seeded_weights(lambda: WanSkeleton(shape))


def lora(rank=256):
    """A PEFT LoRA over every linear layer of the blocks."""
    tensors = {}
    for key, weight in weights().items():
        if key.startswith("blocks.") and weight.ndim == 2:
            for half, size in (("A", (rank, weight.shape[1])), ("B", (len(weight), rank))):
                name = f"base_model.model.{key.removesuffix('.weight')}.lora_{half}.weight"
                tensors[name] = seeded_weight(name, size)
    return tensors


def transformer(dtype=torch.float32, device=CPU, shape=SHAPE, **options):
    return build_transformer(weights(shape), device, dtype, **options)


def embeds(key="prompt.0", tokens=11):
    return draw(key, tokens, 4096)


def at(latent_frame):
    """The time in seconds at which a latent frame begins."""
    return frames_in(latent_frame) / 16


def stored(name):
    return load_file(FOLDER / CASES[name]["file"])


def expected(name):
    return stored(name)["latents"][0]


def given(name):
    case = CASES[name]
    size = (1, 16, case["given_frames"], case["latent_height"], case["latent_width"])
    return draw("given_latents", *size)[0] if case["given_frames"] else None


def request(name, **changes):
    """The case with every size spelled out, so that it does not lean on a preset."""
    case = CASES[name]
    height, width = case["latent_height"], case["latent_width"]
    backbone = replace(
        SELF_FORCING,
        block=case["block_frames"],
        sigmas=tuple(timestep / 1000 for timestep in case["timesteps"]),
        recache=case["recache_on_switch"],
    )
    memory = MemorySettings(
        sink_strength=case["sink_lambda"],
        bank_frames=case["bank_tokens"] / (height * width // 4),
        window=case["window_frames"],
        sink_frames=case["sink_frames"],
        positions=case["positions"],
    )
    fields = {
        "prompts": tuple(Prompt(embeds(p["key"], p["tokens"]), at(p["from_frame"])) for p in case["prompts"]),
        "pictures": frames_in(case["latent_frames"]),
        "width": 8 * width,
        "height": 8 * height,
        "seed": case["seed"],
        "backbone": backbone,
        "memory": memory,
        "given": given(name),
        "scores": stored(name).get("scores"),
    }
    return Request(**fields | changes)
