"""The golden cases of LongLive 2.0, and small models of its kind."""

import json
from contextlib import nullcontext
from dataclasses import replace

import torch
from safetensors.torch import load_file

from recap_core.geometry import frames_in
from recap_core.memory.policy import BASELINE
from recap_core.novelty.flow import dis
from recap_core.novelty.scorer import flow_scorers
from recap_core.presets import LONGLIVE_2
from recap_core.request import Models, Prompt, Request
from recap_core.start import build_encoder
from recap_core.vae.tiny import MARK, TinyDecoder
from recap_core.vae.wan import WAN_22
from tests import golden_cases as golden
from tests.small_models import SLIM
from tests.vae import references

FOLDER = golden.FOLDER / "longlive2"
CASES = json.loads((FOLDER / "cases.json").read_text())["cases"]
SHAPE = replace(golden.SHAPE, channels=48)


def at(latent_frame):
    return frames_in(latent_frame) / 24


def expected(name):
    return load_file(FOLDER / CASES[name]["file"])["latents"][0]


def given(name):
    return golden.draw("given_latents", 1, 48, 1, 4, 6)[0] if CASES[name]["given_frames"] else None


def prompts(name):
    """A case lists a shot's opening block as a prompt of its own, before the one that goes on from it."""
    entries = iter(CASES[name]["prompts"])
    for entry in entries:
        embeds, seconds = golden.embeds(entry["key"], entry["tokens"]), at(entry["from_frame"])
        if entry["new_shot"]:
            plain = next(entries)
            yield Prompt(golden.embeds(plain["key"], plain["tokens"]), seconds, scene=True, announced=embeds)
        else:
            yield Prompt(embeds, seconds)


def request(name, **changes):
    frames = frames_in(CASES[name]["latent_frames"])
    return replace(Request(tuple(prompts(name)), frames, 96, 64, 7, LONGLIVE_2, BASELINE, given(name)), **changes)


def published():
    """The checkpoint, laid out as its authors' loader reads it."""
    return {"generator": {f"model.{key}": weight for key, weight in golden.weights(SHAPE).items()}}


def vae_weights():
    return references.weights(WAN_22)


def tiny_vae_weights():
    weights = golden.seeded_weights(lambda: TinyDecoder(WAN_22))
    return {key: weight.half() for key, weight in (weights | {MARK: torch.full_like(weights[MARK], 0.5)}).items()}


def small_models():
    transformer = golden.transformer(shape=replace(SLIM, channels=48))
    return Models(transformer, references.decoder(WAN_22, torch.float32), flow_scorers(dis))


def open_encoder():
    return nullcontext(build_encoder(vae_weights(), golden.CPU, torch.float32))
