"""A twin is used only where it agrees with its plain function."""

import pytest
import torch

from recap_core.model.kernels import twin


def accumulate(total, x):
    total += x
    return 2 * total


def paired(fast=None):
    pair = twin.twinned(".no_such_module")(accumulate)
    if fast:
        pair.fast = fast
    return pair


@pytest.fixture(autouse=True)
def twins_on_the_cpu(monkeypatch, no_grad):
    monkeypatch.setattr(twin, "DEVICE_TYPES", {"cpu"})
    monkeypatch.setattr(twin, "failures", {})


def test_a_right_twin_is_tried_once_for_each_layout_and_the_trial_leaves_no_trace():
    calls, state = [], torch.get_rng_state()
    pair, total = paired(lambda total, x: calls.append(len(x)) or accumulate(total, x)), torch.zeros(3)
    assert [pair(total, torch.ones(3)).tolist() for _ in range(2)] == [[2] * 3, [4] * 3]
    pair(torch.zeros(5), torch.ones(5))
    assert calls == [3, 3, 3, 5, 5] and torch.equal(state, torch.get_rng_state())
    with torch.enable_grad():
        pair(total, total)
    assert len(calls) == 5


def one_element_off(total, x):
    return accumulate(total, x).index_fill(0, torch.tensor(999), 0)


@pytest.mark.parametrize(
    "fast",
    [None, lambda total, x: 2 * (total + x), lambda total, x: accumulate(total, x) * torch.nan, one_element_off],
    ids=["absent", "does not write", "NaN", "one element off"],
)
def test_a_failing_twin_is_reported_once_and_never_used(fast, caplog):
    total = torch.zeros(1000)
    for pair in (paired(fast), paired(fast)):
        out = pair(total, torch.ones(1000))
    assert (out == 4).all() and (total == 2).all()
    assert caplog.text.count("goes on in plain torch") == 1
