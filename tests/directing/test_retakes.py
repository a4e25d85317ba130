"""Where a retake meets a start, a line's own seed and a cancel. `test_reuse.py` has the plain case."""

from dataclasses import replace

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.files.blocks import block_path
from recap_core.generate import generate
from recap_core.memory.policy import BASELINE
from recap_core.presets import SELF_FORCING
from recap_core.request import Models, Prompt
from recap_core.runs import Run
from tests import golden_cases as golden
from tests.directing.conftest import film
from tests.directing.test_reuse import A, B, C, small


@pytest.fixture(scope="module")
def bare(models):
    return Models(models.transformer)


def unchanged(models, request, run):
    return list(map(torch.equal, generate(models, request).latents.split(3, 1), run.latents.split(3, 1)))


def test_the_shot_after_a_start_takes_a_new_prompt_and_the_start_has_no_other_take(bare, tmp_path):
    prompts, given = (Prompt(A), Prompt(B, golden.at(6), cut=True)), golden.draw("given", 16, 6, 4, 4)
    request = small(prompts=prompts, pictures=33, memory=BASELINE, given=given[:, :3])
    run = film(bare, request, tmp_path / "a")[2]
    assert unchanged(bare, run.retaken(1).resume((Prompt(C),)), run) == [True, False, True]
    assert list(run.retaken(1).resume(prompts).prompts_by_block) == [0, 2]
    with pytest.raises(RecapError, match="as its start"):
        film(bare, replace(request, given=given), tmp_path / "b")[2].retaken(1)


def test_a_new_seed_overrules_the_seed_that_the_shots_line_had(bare, tmp_path):
    prompts = (Prompt(A), Prompt(B, golden.at(3), cut=True, seed=7), Prompt(C, golden.at(6), cut=True))
    run = film(bare, small(prompts=prompts, pictures=33, memory=BASELINE), tmp_path / "a")[2]
    assert unchanged(bare, run.retaken(1).resume(seed=2), run) == [True, False, True]
    assert unchanged(bare, run.retaken(1).resume(), run) == [True] * 3


def test_a_retake_that_was_stopped_finishes_its_shot_with_its_own_seed(bare, tmp_path):
    request = small(prompts=(Prompt(A), Prompt(B, golden.at(6), cut=True)), pictures=33, memory=BASELINE)
    whole = film(bare, film(bare, request, tmp_path / "a")[2].retaken(0).resume(seed=2), tmp_path / "b")[0]
    block_path(tmp_path / "b.run", 1).unlink()
    assert torch.equal(generate(bare, Run.load(tmp_path / "b.run").resume()).latents[:, :6], whole.latents[:, :6])


def test_a_run_of_an_unknown_backbone_does_not_pass_for_self_forcing(bare, tmp_path):
    run = film(bare, small(pictures=9, memory=BASELINE, backbone=replace(SELF_FORCING, name="mine")), tmp_path / "a")[2]
    with pytest.raises(RecapError, match="the backbone mine, which is not known"):
        _ = run.model_spec
