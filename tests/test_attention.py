"""Every back end for the sink bias against an explicit softmax."""

import math

import pytest
import torch

from recap_core.model import attention, backends
from tests import golden_cases as golden


@pytest.fixture
def problem():
    q, k, v = (golden.draw(name, 1, tokens, 2, 128).double() for name, tokens in (("q", 21), ("k", 50), ("v", 50)))
    weights = torch.einsum("bqhd,bkhd->bhqk", q, k).div(math.sqrt(128)).exp()
    weights[..., -7:] *= 5
    expected = torch.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdim=True), v)
    mask = torch.zeros(1, 1, 1, 50).double()
    mask[..., -7:] = math.log(5)
    return (q, k, v, attention.SinkBias(7, math.log(5), mask)), expected


@pytest.mark.parametrize("name", ["masked", "split-flash"])
def test_back_end(problem, name):
    assert golden.distance(backends.EXACT[name](*problem[0]), problem[1]) < 1e-12


def test_unfused_attention_works_in_chunks(problem, monkeypatch):
    chunks, whole = [], attention.scaled_dot_product_attention
    monkeypatch.setattr(attention, "_is_fused", lambda *tensors: False)
    monkeypatch.setattr(attention, "UNFUSED_SCORES", 2 * 50 * 8)
    monkeypatch.setattr(
        attention, "scaled_dot_product_attention", lambda q, *rest: chunks.append(q.shape[2]) or whole(q, *rest)
    )
    assert golden.distance(attention.attend_masked(*problem[0]), problem[1]) < 1e-12
    assert chunks == [8, 8, 5]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_back_ends_that_are_wrong_or_absent_are_not_candidates(monkeypatch, dtype):
    def in_base_two(q, k, v):  # as older ROCm kernels give it
        out, lse = backends._flash(q, k, v)
        return out, lse / math.log(2)

    monkeypatch.setitem(backends.EXACT, "drops the bias", lambda q, k, v, bias: attention.attend(q, k, v))
    monkeypatch.setitem(backends.EXACT, "base two", lambda *args: backends._split(in_base_two, *args))
    found = set(backends.time_exact(backends.Trial(golden.CPU, dtype, tokens=16, heads=2), dtype))
    assert found - {"masked-cudnn"} == {"masked", "split-flash"}


def test_the_choice_needs_a_clear_win_and_is_made_once(tmp_path):
    assert backends.settled(tmp_path / "close.json", lambda: {"masked": 1, "split-flash": 0.97}) == "masked"
    assert backends.settled(tmp_path / "clear.json", lambda: {"masked": 1, "split-flash": 0.7}) == "split-flash"
    assert backends.settled(tmp_path / "clear.json", pytest.fail) == "split-flash"


def test_a_lossy_back_end_may_round_to_8_bits_but_not_lose_the_bias(monkeypatch):
    def rounded(q, k, v, bias):
        return attention.attend_masked(*(x.to(torch.float8_e4m3fn).to(x.dtype) for x in (q, k, v)), bias)

    def half_the_bias(q, k, v, bias):
        return attention.attend(q, k, v, bias.mask / 2)

    trial = backends.Trial(golden.CPU, torch.float32, tokens=64, heads=2)
    assert "Error" in backends.lossy_fault("int8", trial)  # absent, or it refuses a CPU
    monkeypatch.setattr(backends, "LOSSY", {"rounded": rounded, "half": half_the_bias})
    assert backends.lossy_fault("rounded", trial) is None
    assert "off by" in backends.lossy_fault("half", trial)


def test_a_lossy_choice_that_cannot_run_is_reported_once(caplog):
    backends.choose_backend.cache_clear()
    assert [backends.choose_backend(golden.CPU, torch.float32, "sage") for _ in range(2)] == ["masked"] * 2
    assert caplog.text.count("uses exact attention") == 1
