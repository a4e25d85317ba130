"""Promises of the rollout: lengths, seeds, fixed memory, and how it ends."""

import gc
import math
from dataclasses import replace

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.geometry import frames_in
from recap_core.memory import MemorySettings
from recap_core.model.cache import KVCache
from recap_core.model.load import build_transformer
from recap_core.request import Models, Prompt, Tuning
from recap_core.rollout import rollout
from recap_core.spec.seeds import MAX_SEED
from recap_core.vae.stream import build_decoder
from tests import golden_cases as golden
from tests.small_models import SLIM, models, request, vae_weights


def alive(kind):
    gc.collect()
    return [thing for thing in gc.get_objects() if type(thing) is kind]


def tensor_bytes():
    storages = {tensor.untyped_storage() for tensor in alive(torch.Tensor) if tensor.is_cpu}
    return sum(storage.nbytes() for storage in storages)


def test_five_minutes_begin_with_thirty_seconds_and_take_no_more_memory():
    shared, small = models(), {"width": 32, "height": 16}
    short = generate(shared, request(pictures=frames_in(120), **small))
    assert short.trace.admitted.sum() > short.trace.capacity

    before, used = tensor_bytes(), {}
    for block in rollout(shared, request(pictures=frames_in(1203), **small)):
        if block.index < 40:
            assert torch.equal(block.latents, short.latents[:, block.first_latent_frame : block.first_latent_frame + 3])
        if block.index in (39, 399):
            used[block.index] = tensor_bytes() - before
    assert block.index == 400
    assert 0 < used[399] <= used[39]


@pytest.mark.parametrize(("frames", "latent_frames"), [(1, 3), (9, 3), (10, 6), (77, 21), (121, 33), (117, 30)])
def test_frames_are_trimmed_and_latents_are_whole_blocks(frames, latent_frames):
    blocks = list(rollout(models(), request(pictures=frames, width=16, height=32, seed=MAX_SEED)))
    assert torch.cat([block.frames for block in blocks]).shape == (frames, 32, 16, 3)
    assert torch.cat([block.latents for block in blocks], dim=1).shape == (16, latent_frames, 4, 2)


def test_what_waits_in_ram_or_is_measured_does_not_change_the_video():
    runs = [
        list(rollout(models(), request(), tuning))
        for tuning in (Tuning(), Tuning(cache_in_ram=True, decoder_in_ram=True, measure_attention=True))
    ]
    for one, other in zip(*runs, strict=True):
        assert torch.equal(one.latents, other.latents) and torch.equal(one.frames, other.frames)


def test_with_even_attention_each_region_gets_its_share_of_the_keys():
    weights = {key: value * ("self_attn.norm_q" not in key) for key, value in golden.weights(SLIM).items()}
    even = Models(build_transformer(weights, golden.CPU, torch.float32))
    trace = generate(even, request(scores=torch.ones(12, 3, 4)), tuning=Tuning(measure_attention=True)).trace
    torch.testing.assert_close(trace.attention, torch.tensor([[0, 0, 0, 11], *[[5, 1, 2, 3]] * 3]) / 11)


def test_a_bank_larger_than_the_video_keeps_every_new_patch():
    trace = generate(models(), request(memory=MemorySettings(bank_frames=32))).trace
    assert len(trace.held(3)) == trace.scores.count_nonzero() > 0


def test_two_runs_can_share_weights():
    shared = models()
    alone = [generate(shared, request(seed=seed)).latents for seed in (1, 2)]
    together = list(zip(rollout(shared, request(seed=1)), rollout(shared, request(seed=2)), strict=True))
    for run, latents in enumerate(alone):
        assert torch.equal(torch.cat([pair[run].latents for pair in together], dim=1), latents)


def test_a_cancelled_run_frees_its_cache_even_while_the_error_is_held():
    def cancel(stage):
        if stage == "clean pass":
            assert alive(KVCache)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as held:
        generate(models(), request(), on_stage=cancel)
    assert held.value.__traceback__ and not alive(KVCache)


def test_nan_stops_the_run_before_a_black_video_is_saved(tmp_path):
    weights = golden.weights(SLIM) | {"head.head.bias": torch.full((64,), math.nan)}
    vae = vae_weights() | {"conv2.bias": torch.full((16,), math.inf)}
    for part, broken in (
        ("backbone", {"transformer": build_transformer(weights, golden.CPU, torch.float32)}),
        ("VAE", {"decoder": build_decoder(vae, golden.CPU, torch.float32)}),
    ):
        with pytest.raises(RecapError, match=f"The {part} gave NaN or infinity in block 1 of 4"):
            generate(replace(models(), **broken), request(), tmp_path / "v.mp4")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "memory", "message"),
    [
        ({"width": 833, "height": 481}, {}, "Use 832x480"),
        ({"width": 0}, {}, "width must be between"),
        ({"pictures": 0}, {}, "number of frames"),
        ({"seed": -1}, {}, "seed must be between"),
        ({"prompts": (Prompt(torch.zeros(77, 768)),)}, {}, "UMT5-XXL"),
        ({"prompts": (Prompt(torch.full((4, 4096), math.nan)),)}, {}, "NaN"),
        ({}, {"window": 2}, "cannot hold the block of 3 and the sink of 1. Use at least 4"),
        ({}, {"sink_strength": 0}, "strength must be between"),
        ({}, {"sink_strength": math.nan}, "strength must be between"),
        ({}, {"sink_strength": 1e9}, "strength must be between"),
        ({}, {"bank_frames": -1}, "bank's size"),
    ],
)
def test_impossible_requests_are_refused_before_any_pass(changes, memory, message):
    with pytest.raises(RecapError, match=message):
        generate(models(), request(memory=MemorySettings(**memory), **changes), on_stage=pytest.fail)
