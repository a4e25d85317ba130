"""Deep Forcing, MemRoPE and Rolling Sink against the outputs of their authors' code."""

import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from recap_core.cli import main
from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.geometry import Grid, frames_in
from recap_core.latents import load_latents
from recap_core.memory import POLICIES
from recap_core.memory.policy import BASELINE
from recap_core.model.cache import KVCache
from recap_core.model.skeleton import WanShape
from recap_core.presets import FRAMEWISE, SELF_FORCING
from recap_core.request import Models, Prompt, Request, Tuning
from tests import golden_cases as golden

RIVALS = ("deep-forcing", "memrope", "rolling-sink")
AUTHORS = load_file(Path(__file__).with_name("rivals") / "latents.safetensors")


@cache
def models(dtype=torch.float32):
    return Models(golden.transformer(dtype))


def request(policy, frames, backbone=SELF_FORCING, **sizes):
    memory = replace(BASELINE, policy=policy, **sizes)
    return Request((Prompt(golden.embeds()),), frames_in(frames), 48, 32, 7, backbone, memory)


def distance(latents, name):
    """That of the worst frame, so that a fault late in a long run is not averaged away."""
    return max(map(golden.distance, latents.unbind(1), AUTHORS[name].unbind(1)))


@pytest.mark.parametrize("policy", RIVALS)
def test_32_blocks_through_the_command_line(policy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_file(golden.weights(), "model.safetensors")
    save_file({"prompt_embeds": golden.embeds()}, "prompt.safetensors")
    command = (
        f"generate --memory {policy} --checkpoint model.safetensors --prompt-embeds prompt.safetensors "
        f"--frames {frames_in(96)} --width 48 --height 32 --seed 7 --device cpu --save-latents out.latent"
    )
    assert main(command.split()) == 0
    latents = load_latents(tmp_path / "out.latent")
    assert latents.shape == AUTHORS[policy].shape
    assert distance(latents, policy) < golden.TOLERANCE


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("deep-forcing.sink-7", {"sink_frames": 7}),
        ("memrope.window-10.sink-1", {"window": 10, "sink_frames": 1}),
        ("memrope.framewise.sink-1", {"backbone": FRAMEWISE, "sink_frames": 1}),
        ("rolling-sink.window-9", {"window": 9}),
    ],
)
def test_other_sizes(name, changes):
    result = generate(models(), request(name.split(".")[0], AUTHORS[name].shape[1], **changes))
    assert distance(result.latents, name) < golden.TOLERANCE


@pytest.mark.parametrize("policy", RIVALS)
def test_a_cache_in_ram_and_the_meter(policy):
    result = generate(models(), request(policy, 33), tuning=Tuning(cache_in_ram=True, measure_attention=True))
    assert distance(result.latents, policy) < golden.TOLERANCE
    sink, long_term, prior, current = result.trace.attention[-1]
    assert min(sink, prior, current) > 0 and (long_term > 0) == (policy != "rolling-sink")
    assert float(sink + long_term + prior + current) == pytest.approx(1)


@pytest.mark.parametrize("policy", RIVALS)
def test_half_precision(policy):
    latents = generate(models(torch.float16), request(policy, 24)).latents
    assert golden.distance(latents, AUTHORS[policy][:, :24]) < 1e-2


def seen_by_each_block(policy, cuts, blocks=24, **sizes):
    """The values in sight besides a block's own, where each token's value is its frame's number plus 1."""
    grid = Grid(1, 2)
    memory = POLICIES[policy](replace(BASELINE, policy=policy, **sizes), SELF_FORCING, grid)
    kv = KVCache(WanShape(128, 8, 1), grid, memory.capacity, golden.CPU, torch.float32)
    for block in range(blocks):
        if block in cuts:
            memory.cut()
        memory.recall(kv, 3 * block, 3)
        v = (3 * block + 1 + torch.arange(6.0) // 2)[None, :, None, None].expand(1, 6, 1, 128)
        q = golden.draw(f"q{block}", 1, 6, 1, 128)
        for step in (0, None):
            if tap := memory.tap(kv, step):
                tap(0, q, q, v)
            kv.write(0, q, q, v)
        yield kv.layers[0].values[6 : kv.in_sight, 0, 0].clone().split(kv.regions[1:])


@pytest.mark.parametrize(
    ("policy", "sizes"),
    [
        *((policy, {}) for policy in RIVALS),
        *(("rolling-sink", {"window": window}) for window in (9, 12, 24)),
        ("deep-forcing", {"sink_frames": 12}),
        ("memrope", {"window": 8, "sink_frames": 0}),
    ],
)
def test_a_cut_empties_the_prior_frames_and_nothing_else(policy, sizes):
    uncut = list(seen_by_each_block(policy, (), **sizes))
    for seed in range(8):
        cuts, had_long_term = random.Random(seed).sample(range(24), seed), False
        for block, (long_term, prior, sink) in enumerate(seen_by_each_block(policy, cuts, **sizes)):
            last_cut = max((cut for cut in cuts if cut <= block), default=0)
            assert (prior > 3 * last_cut).all() and (prior <= 3 * block).all()
            assert block == last_cut or 3 * block in torch.cat([prior, sink])
            assert sorted(sink.tolist()) == sorted(uncut[block][2].tolist())
            assert (long_term > 0).all() and len(long_term) >= had_long_term
            had_long_term = len(long_term)


@pytest.mark.parametrize(
    ("policy", "changes", "reason"),
    [
        ("memrope", {"sink_strength": 5}, "reinforced sink off"),
        ("deep-forcing", {"bank_frames": 1}, "novelty bank off"),
        ("memrope", {"positions": "absolute"}, "window positions"),
        ("memrope", {"window": 10}, "at least 11"),
        ("deep-forcing", {"window": 12}, "window of 21"),
        ("deep-forcing", {"sink_frames": 13}, "6 to 12"),
        ("deep-forcing", {"backbone": FRAMEWISE}, "blocks of 3"),
        ("rolling-sink", {"backbone": FRAMEWISE}, "blocks of 3"),
        ("rolling-sink", {"sink_frames": 1}, "not the sink"),
        ("rolling-sink", {"window": 20}, "whole blocks"),
    ],
)
def test_a_senseless_combination_is_refused_with_its_reason(policy, changes, reason):
    with pytest.raises(RecapError, match=f"{policy} .*{reason}"):
        request(policy, 3, **changes)


def test_the_command_line_refuses_an_explicit_bank_before_it_loads_anything(capsys):
    assert main(["generate", "--prompt", "a fox", "--memory", "memrope", "--bank-frames", "1"]) == 2
    assert "novelty bank off" in capsys.readouterr().err
