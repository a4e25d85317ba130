"""A block at the real size, counted on tensors without data, and the memory plan that rests on it."""

import json
import subprocess
import sys
from functools import cache

import pytest
import torch

from recap_core.bench.count import count_block
from recap_core.bench.report import ALL_IN_RAM, RESIDENT, SMALL_CARD
from recap_core.bench.workload import Workload
from recap_core.errors import RecapError
from recap_core.request import Tuning
from recap_core.sampling.fit import Needs, fit

META = torch.device("meta")
counted = cache(count_block)


@cache
def needs(workload, lossy=False):
    return Needs.of(workload.models(META, torch.bfloat16, lossy), workload.request().video)


def test_the_arithmetic_is_the_methods_and_no_more():
    flops, queries, dim = counted(Workload(), RESIDENT, False).flops, 3 * 1560, 1536
    layer = 2 * queries * dim * (6 * dim + 2 * 8960) + 4 * queries * dim * (7 * 1560 + 512)
    assert flops["denoise"] == pytest.approx(4 * 30 * layer, rel=1e-3)
    assert flops["clean pass"] == pytest.approx(29 * layer + 6 * queries * dim * dim, rel=1e-3)
    assert flops.total() <= 135e12
    assert flops["clean pass"] <= 0.16 * flops.total()  # all that a reused block costs
    assert flops["novelty"] < 0.22e12


def test_the_cpu_waits_only_at_the_end_of_a_block_and_launches_little():
    counts = counted(Workload(), RESIDENT, False)
    assert set(counts.waits) == {"novelty", "collect"} and counts.waits.total() <= 5  # the scorer's state is one
    assert counts.calls["denoise"] <= 4 * 30 * 29
    assert counts.calls.total() <= 8000  # without Triton or a CUDA graph


@pytest.mark.parametrize(
    ("workload", "tuning", "lossy", "limit"),
    [
        (Workload(), RESIDENT, False, 8.2e9),
        (Workload(), ALL_IN_RAM, False, 4.5e9),
        (Workload(1280, 720), ALL_IN_RAM, True, 3.2e9),
    ],
)
def test_peak_memory_is_within_its_limit_and_just_under_the_estimate(workload, tuning, lossy, limit):
    counts = counted(workload, tuning, lossy)
    estimate = needs(workload, lossy).on_device(*needs(workload, lossy).placements(tuning))
    assert counts.peak_bytes < limit
    assert 1 < estimate / (counts.peak_bytes - counts.weight_bytes) < 1.2


def test_a_small_card_holds_the_run_and_moves_what_was_planned():
    counts = count_block(Workload(), card_bytes=SMALL_CARD)
    plan = fit(needs(Workload()), SMALL_CARD - counts.weight_bytes, Tuning())
    assert counts.peak_bytes + needs(Workload()).reserve < SMALL_CARD
    assert counts.moved.total() == pytest.approx(needs(Workload()).moved(plan), rel=0.01)
    assert counts.moved.total() < 9e9


def test_more_memory_never_moves_more():
    need = needs(Workload())
    moved = [need.moved(fit(need, free, Tuning())) for free in range(need.least, need.most, 50_000_000)]
    assert moved == sorted(moved, reverse=True) and len(set(moved)) > 30
    assert moved[-1] > need.moved(fit(need, need.most, Tuning())) == 0


def test_what_cannot_fit_is_refused_with_the_figures():
    with pytest.raises(RecapError, match=r"needs 1\.6 GB .* 1\.2 GB is free"):
        fit(needs(Workload()), 1.2e9, Tuning())


def test_bench_runs_without_the_optional_libraries(tmp_path):
    hide = "import sys; sys.modules.update(dict.fromkeys(('av', 'cv2', 'diffusers', 'transformers', 'scipy')))"
    program = f"{hide}; from recap_core.cli import main; sys.exit(main())"
    flags = ["bench", "--quick", "--size=32x32", "--layers=1", "--decoder-width=4"]
    subprocess.run([sys.executable, "-c", program, *flags, f"--json={tmp_path / 'b.json'}"], check=True)
    (size,) = json.loads((tmp_path / "b.json").read_text())["sizes"]
    assert {"recap", "baseline", "plain", "lossy"} <= set(size["measured"]["runs"])
    assert {"denoise", "clean pass", "decode", "novelty"} <= set(size["measured"]["runs"]["recap"]["stages"])
