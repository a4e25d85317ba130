"""What only a GPU can show. These need torch, torchvision, numpy, einops and safetensors alone."""

from dataclasses import replace

import pytest
import torch

from recap_core.bench.workload import random_raft
from recap_core.devices import pick_device, pick_dtype
from recap_core.generate import generate
from recap_core.model.backends import Trial, time_exact
from recap_core.novelty.scorer import flow_scorers
from recap_core.request import Models, Tuning
from recap_core.rollout import rollout
from tests import golden_cases as golden
from tests import small_models

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]


@pytest.fixture
def device():
    return pick_device("cuda")


@pytest.fixture
def models(device):
    scorer = flow_scorers(random_raft(device))
    return replace(small_models.models(device, pick_dtype(device)), scorer=scorer)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 2e-2), (torch.float16, 3e-3)])
def test_golden_case(device, dtype, tolerance, caplog):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        models, request = Models(golden.transformer(dtype, device)), golden.request("e_novelty_bank")
        latents = generate(models, request).latents
    assert golden.distance(latents, golden.expected("e_novelty_bank")) < tolerance
    assert "goes on without it" not in caplog.text


@pytest.mark.parametrize("tuning", [Tuning(), Tuning(cache_in_ram=True, decoder_in_ram=True)])
def test_tuning_does_not_change_the_video(models, tuning):
    request = small_models.request(width=256, height=256, pictures=81)
    for one, other in zip(rollout(models, request), rollout(models, request, tuning), strict=True):
        assert torch.equal(one.latents, other.latents) and torch.equal(one.frames, other.frames)


def test_the_host_never_waits_inside_a_pass(models):
    def forbid(stage):
        torch.cuda.set_sync_debug_mode("error" if stage in ("denoise", "clean pass", "decode") else "default")

    try:
        assert generate(models, small_models.request(), on_stage=forbid).trace.admitted.any()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_log_sum_exp_route_agrees_with_the_mask(device):
    assert any(name.startswith("split") for name in time_exact(Trial(device, pick_dtype(device)), pick_dtype(device)))


def test_a_run_gives_its_memory_back(models):
    generate(models, small_models.request())
    before = torch.cuda.memory_allocated()
    generate(models, small_models.request(width=256, height=256))
    assert torch.cuda.memory_allocated() == before
