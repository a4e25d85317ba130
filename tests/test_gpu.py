"""What only a GPU can show. These need no weights and no ComfyUI."""

from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from safetensors.torch import save_file

from recap_core.bench.workload import random_raft
from recap_core.devices import pick_device, pick_dtype
from recap_core.generate import generate
from recap_core.model import backends
from recap_core.model.kernels import twin
from recap_core.model.lora import read_lora
from recap_core.model.skeleton import WanShape
from recap_core.novelty import replay
from recap_core.novelty.flow import both_ways
from recap_core.novelty.scorer import flow_scorers
from recap_core.request import Models, Tuning
from recap_core.rollout import rollout
from recap_core.sampling import causal, fit
from recap_core.vae.stream import DecoderStream, build_decoder
from tests import golden_cases as golden
from tests import small_models
from tests.test_kernels import calls

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]


@pytest.fixture
def device():
    return pick_device("cuda")


@pytest.fixture
def exact_float32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture(params=["triton", "plain"])
def kernels(request, device, monkeypatch):
    if request.param == "triton":
        pytest.importorskip("triton")
    failures = {} if request.param == "triton" else {device: "switched off"}
    monkeypatch.setattr(twin, "failures", dict(failures))
    yield
    assert twin.failures == failures


@pytest.fixture
def models(device):
    transformer = golden.transformer(pick_dtype(device), device, WanShape(dim=128, ffn_dim=64, layers=5))
    decoder = build_decoder(small_models.vae_weights(), device, pick_dtype(device))
    return Models(transformer, decoder, flow_scorers(random_raft(device)))


@pytest.mark.parametrize("name", golden.CASES)
def test_golden_case(name, device, kernels, exact_float32, tmp_path):
    deltas = None
    if golden.CASES[name]["lora"]:
        save_file(golden.lora(), tmp_path / "lora.safetensors")
        deltas = read_lora(tmp_path / "lora.safetensors", golden.weights())
    latents = generate(Models(golden.transformer(device=device, deltas=deltas)), golden.request(name)).latents
    assert golden.distance(latents, golden.expected(name)) < golden.TOLERANCE


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 2e-2), (torch.float16, 3e-3)])
def test_half_precision(device, dtype, tolerance, kernels):
    latents = generate(Models(golden.transformer(dtype, device)), golden.request("e_novelty_bank")).latents
    assert golden.distance(latents, golden.expected("e_novelty_bank")) < tolerance


def test_the_transformers_twins_at_the_real_size(device, no_grad):
    pytest.importorskip("triton")
    for function, args in calls(pick_dtype(device), device):
        assert function.error(*args) < 1, function.__name__


def test_the_decoder_gives_the_cpus_frames(device, kernels, exact_float32, no_grad):
    latents = golden.draw("latents", 16, 4, 6, 10)
    here, there = (
        DecoderStream(build_decoder(small_models.vae_weights(), place, torch.float32))(latents.to(place)).cpu().int()
        for place in (device, golden.CPU)
    )
    assert (here - there).abs().max() <= 1


@pytest.mark.parametrize("layers", [1, 3, 5])
def test_what_waits_in_ram_does_not_change_the_video(models, layers, monkeypatch):
    request = small_models.request(width=256, height=256, pictures=81)
    resident = list(rollout(models, request))
    smallest = fit.place(models, request.video, Tuning(cache_in_ram=True, decoder_in_ram=True))
    monkeypatch.setattr(causal, "place", lambda *_: replace(smallest, cache_layers=layers))

    def dawdle(stage):
        torch.cuda._sleep(10**7)  # lets the CPU and the copies run ahead of the computation

    for on_stage in (None, dawdle):
        for one, other in zip(resident, rollout(models, request, on_stage=on_stage), strict=True):
            assert torch.equal(one.latents, other.latents) and torch.equal(one.frames, other.frames)


@pytest.mark.parametrize("in_ram", [False, True])
def test_the_cpu_never_waits_inside_a_pass(models, in_ram):
    def forbid(stage):
        torch.cuda.set_sync_debug_mode("error" if stage in ("denoise", "clean pass", "decode") else "default")

    request, tuning = small_models.request(), Tuning(cache_in_ram=in_ram, decoder_in_ram=in_ram)
    generate(models, request, tuning=tuning)  # the twins' trials do wait
    try:
        assert generate(models, request, tuning=tuning, on_stage=forbid).trace.admitted.any()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_log_sum_exp_back_end_agrees_with_the_mask(device):
    dtype = pick_dtype(device)
    assert any(name.startswith("split") for name in backends.time_exact(backends.Trial(device, dtype), dtype))


@pytest.mark.parametrize(("choice", "package"), [("sage", "sageattention"), ("int8", "comfy_kitchen")])
def test_lossy_attention_keeps_the_sinks_bias(device, choice, package):
    if not find_spec(package):
        pytest.skip(f"{package} is not installed")
    assert backends.lossy_fault(choice, backends.Trial(device, pick_dtype(device))) is None
    model = replace(golden.transformer(pick_dtype(device), device), attention=choice)
    latents = generate(Models(model), golden.request("d_reinforced_sink")).latents
    with_bias, without = (golden.expected(name) for name in ("d_reinforced_sink", "c_infinite_forcing"))
    assert golden.distance(latents, with_bias) < golden.distance(without, with_bias) / 2


def test_fp8_weights_are_multiplied_in_8_bits(device):
    if torch.cuda.get_device_capability(device) < (8, 9):
        pytest.skip("this card has no 8-bit products")
    request = golden.request("d_reinforced_sink", width=128, height=128, pictures=21)
    exact, lossy = (Models(golden.transformer(pick_dtype(device), device, fp8=fp8)) for fp8 in (False, True))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        latents = generate(lossy, request).latents
    assert any("scaled_mm" in event.key for event in profile.key_averages())
    assert golden.distance(latents, generate(exact, request).latents) < 0.2


def test_rafts_graph_follows_new_frames_as_the_cpu_does(device, exact_float32, no_grad):
    here, there = (both_ways(random_raft(place)) for place in (device, golden.CPU))
    for call in range(4):  # the second is captured, and the rest are replayed
        frames = golden.draw(f"frames{call}", 3, 3, 128, 160).sigmoid()
        assert golden.distance(torch.cat(here(frames.to(device))).cpu(), torch.cat(there(frames))) < 1e-2
    assert not replay.failures


def test_a_run_gives_its_memory_back(models):
    request = small_models.request(width=256, height=256)
    generate(models, request)
    before = torch.cuda.memory_allocated()
    generate(models, request)
    assert torch.cuda.memory_allocated() == before
