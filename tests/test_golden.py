"""Our rollout against the outputs of each backbone's own code."""

import os

import pytest
import torch
from safetensors.torch import save_file

from recap_core.generate import generate
from recap_core.model import backends
from recap_core.model.lora import read_lora
from recap_core.request import Models, Tuning
from tests import golden_cases as golden
from tests.triton_kernels import interpreted


@pytest.fixture(scope="module")
def deltas(tmp_path_factory):
    path = tmp_path_factory.mktemp("lora") / "lora.safetensors"
    save_file(golden.lora(), path)
    return read_lora(path, golden.weights())


@pytest.mark.parametrize("in_ram", [False, True], ids=["resident", "in-ram"])
@pytest.mark.parametrize("name", golden.CASES)
def test_case(name, in_ram, deltas):
    models = Models(golden.transformer(deltas=deltas if golden.CASES[name]["lora"] else None))
    result = generate(models, golden.request(name), tuning=Tuning(cache_in_ram=in_ram))
    assert golden.distance(result.latents, golden.expected(name)) < golden.TOLERANCE

    for block, entries in enumerate(golden.stored(name).get("bank_history", [])):
        assert result.trace.held(block).tolist() == entries[entries[:, 0] >= 0].tolist()


@pytest.mark.parametrize("name", golden.CASES if os.environ.get("RECAP_INTERPRET_ALL") else ["e_novelty_bank"])
def test_case_through_the_triton_twins(name, deltas, monkeypatch):
    """In the interpreter, all the cases take a minute."""
    monkeypatch.setitem(backends.BACKENDS, "masked", backends.EXACT["split-flash"])
    with interpreted() as launches:
        monkeypatch.setattr("recap_core.model.kernels.layer_triton.TILE", 2**15)  # the interpreter is slow per program
        test_case(name, False, deltas)
    assert launches["_add"] and launches["_store"]
    assert bool(launches["_merge"]) == (golden.CASES[name]["sink_lambda"] not in (None, 1))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 1.5e-2), (torch.float16, 2e-3)])
def test_half_precision(dtype, tolerance):
    result = generate(Models(golden.transformer(dtype)), golden.request("d_reinforced_sink"))
    assert golden.distance(result.latents, golden.expected("d_reinforced_sink")) < tolerance
