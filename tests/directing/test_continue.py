"""A continued run against an unbroken one."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from recap_core.cli import main
from recap_core.errors import RecapError
from recap_core.files.blocks import KeptBlock
from recap_core.generate import generate
from recap_core.memory import POLICIES
from recap_core.memory.policy import BASELINE, MemorySettings
from recap_core.model.fingerprint import Fingerprint
from recap_core.model.lora import read_lora
from recap_core.novelty.history import RecentScorer
from recap_core.presets import LONGLIVE, TWO_STEPS
from recap_core.request import Models, Prompt
from recap_core.runs import Run
from tests import golden_cases as golden
from tests import small_models
from tests.directing.conftest import film

A, B, C = (golden.embeds(f"prompt.{number}") for number in range(3))
TIMELINE = (Prompt(A), Prompt(B, golden.at(3)), Prompt(A, golden.at(6), cut=True), Prompt(C, golden.at(9)))


@pytest.fixture(scope="module")
def half(models, tmp_path_factory):
    return film(models, small_models.request(pictures=18, seed=3), tmp_path_factory.mktemp("runs") / "half")[2]


@pytest.mark.parametrize(
    "changes",
    [{}, {"backbone": LONGLIVE}, {"backbone": TWO_STEPS, "given": golden.draw("given", 16, 1, 6, 8)}],
    ids=["recap", "recache", "first steps after a start"],
)
def test_thirds_equal_the_whole(models, tmp_path, changes):
    request = small_models.request(prompts=TIMELINE, seed=5, **changes)
    whole, frames, _ = film(models, request, tmp_path / "whole")
    run = film(models, replace(request, pictures=16), tmp_path / "first")[2]
    run = film(models, run.resume(pictures=30), tmp_path / "second")[2]
    joined, joined_frames, _ = film(models, run.resume(TIMELINE, pictures=45), tmp_path / "third")
    assert whole.trace.admitted.any()
    assert torch.equal(joined.latents, whole.latents) and torch.equal(joined_frames, frames)
    assert torch.equal(joined.trace.scores, whole.trace.scores) and torch.equal(joined.trace.until, whole.trace.until)


@pytest.mark.parametrize("policy", POLICIES)
def test_every_memory_is_rebuilt_exactly_after_a_change_of_seed(models, tmp_path, policy):
    models = Models(models.transformer)
    request = small_models.request(pictures=105, width=32, height=32, memory=replace(BASELINE, policy=policy))
    first = film(models, request, tmp_path / "first")[2]
    whole, _, run = film(models, first.resume(seed=9, pictures=153), tmp_path / "whole")
    assert torch.equal(generate(models, run.until(8).resume()).latents, whole.latents)


def test_the_same_prompt_is_no_change_even_where_a_change_encodes_the_window_again(models, tmp_path):
    models, request = Models(models.transformer), small_models.request(backbone=LONGLIVE, memory=BASELINE)
    run = film(models, replace(request, pictures=21, prompts=(Prompt(B), Prompt(A, golden.at(3)))), tmp_path / "first")[
        2
    ]
    assert len(run.resume((Prompt(A.bfloat16()),), pictures=45).prompts) == 2


def test_a_branch_shares_the_past_and_equals_a_timeline(models, half):
    planned = generate(models, small_models.request(seed=3, prompts=(Prompt(A), Prompt(B, golden.at(3))))).latents
    assert torch.equal(generate(models, half.until(0.5).resume((Prompt(B),), pictures=45)).latents, planned)

    same, other = (generate(models, half.resume(pictures=33, seed=seed)).latents for seed in (3, 4))
    assert torch.equal(other[:, :6], half.latents) and golden.distance(other[:, 6:], same[:, 6:]) > 0.1


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"width": 80}, "half.run is a 64x48 video, not 80x48"),
        ({"backbone": LONGLIVE}, "half.run was made with backbone self-forcing, not longlive"),
        ({"memory": MemorySettings(sink_strength=3)}, "half.run was made with sink strength 5.0, not 3"),
        ({"seconds": 0.3}, "half.run already holds 1.31 s"),
    ],
)
def test_other_settings_are_refused_by_name(half, changes, complaint):
    with pytest.raises(RecapError, match=complaint):
        half.continued(replace(half.video, **changes))


def test_another_admission_rule_is_refused_by_name(models, half, recap, tmp_path):
    with pytest.raises(RecapError, match=r"half\.run was made with admission flow, not recent"):
        generate(replace(models, scorer=RecentScorer), half.resume(pictures=33))
    replayed = film(replace(models, scorer=None), half.resume(), tmp_path / "replayed")[2]
    replayed.save(tmp_path / "copy.run")
    assert "admission flow, not random" in recap("--continue", "copy.run", "--admission", "random")


def test_a_run_knows_all_its_own_settings(recap, files, tmp_path, monkeypatch):
    save_file({"blocks.0.ffn.0.diff": golden.draw("diff", 64, 128) / 20}, "style.safetensors")
    own = ("--prompt-embeds", files / "prompt.0.safetensors", "--backbone", "infinite-forcing", "--seed", 3)
    own += ("--lora", "style.safetensors", "--sink-strength", 2, "--window", 9, "--bank-frames", 0.5, "--every-picture")
    assert not recap(*own, "--frames", 33, "--output", "whole.mp4")
    assert not recap(*own, "--frames", 9, "--output", "first.mp4", "--save-run", "first.run")
    monkeypatch.chdir(files)
    assert not main(["generate", f"--continue={tmp_path}/first.run", "--frames=33", f"--output={tmp_path}/rest.mp4"])
    assert (tmp_path / "rest.mp4").read_bytes() == (tmp_path / "whole.mp4").read_bytes()


def test_a_branch_goes_on_with_the_seed_that_was_in_use_there(models, half, tmp_path):
    run = film(models, half.resume(pictures=33, seed=4), tmp_path / "longer")[2]
    assert torch.equal(generate(models, run.until(0.5).resume(pictures=21)).latents, half.latents)
    assert run.until(21 / 16).video.seed == 4
    assert replace(run, seeds={6: 8}).until(0.5).video.seed == 8  # inside a start


def test_two_prompts_for_the_next_block_are_settled_as_in_an_unbroken_run(half):
    assert half.resume((Prompt(B, golden.at(6)), Prompt(C, golden.at(6))), pictures=33).prompts_by_block[2].embeds is C
    with pytest.raises(RecapError, match="Line 2 would never be used"):
        half.resume(
            (Prompt(A), Prompt(B, golden.at(5), label="Line 2"), Prompt(C, golden.at(6), label="Line 3")), pictures=33
        )


def test_a_faint_lora_is_another_model_but_another_precision_is_not(tmp_path):
    faint = {key: 0.3 * value for key, value in golden.lora(8).items()}
    save_file(faint, tmp_path / "lora.safetensors")
    deltas = read_lora(tmp_path / "lora.safetensors", golden.weights())
    request = small_models.request(pictures=9, memory=BASELINE)
    run = film(Models(golden.transformer()), request, tmp_path / "plain")[2]
    with pytest.raises(RecapError, match=r"plain\.run was made with another model.*LoRA"):
        generate(Models(golden.transformer(deltas=deltas)), run.resume(pictures=21))
    for dtype in (torch.bfloat16, torch.float16):
        assert Fingerprint.of(golden.transformer(dtype)).matches(run.past.fingerprint)
        assert not Fingerprint.of(golden.transformer(dtype, deltas=deltas)).matches(
            Fingerprint.of(golden.transformer(dtype))
        )


def test_a_saved_run_is_never_replaced_and_damage_is_named(half, tmp_path):
    half.save(tmp_path / "copy.run")
    assert torch.equal(Run.load(tmp_path / "copy.run").latents, half.latents)
    with pytest.raises(RecapError, match="already holds a run"):
        half.save(tmp_path / "copy.run")
    odd = replace(half.kept[0].read(), scores=half.kept[0].read().scores[:, :1])
    replace(half, kept=(KeptBlock.of(odd),)).save(tmp_path / "odd.run")
    with pytest.raises(RecapError, match=r"odd\.run is a damaged run"):
        Run.load(tmp_path / "odd.run")
    with pytest.raises(RecapError, match="There is no run at"):
        Run.load(tmp_path)


def test_several_seeds_equal_one_at_a_time_and_branch_on_the_command_line(recap, files, tmp_path):
    options = ("--prompt-embeds", files / "prompt.0.safetensors", "--seconds", 1, "--admission", "random")
    assert not recap(*options, "--seeds", "4,7", "--output", "many.mp4", "--save-run", "many.run")
    assert not recap(*options, "--seed", 7, "--output", "one.mp4")
    branch = ("--continue", "many-seed7.run", "--branch-at", "0.5s", "--admission", "random")
    assert not recap(*branch, "--output", "again.mp4")
    assert not recap(*branch, "--seed", 4, "--output", "branch.mp4")
    videos = {path.stem: path.read_bytes() for path in tmp_path.glob("*.mp4")}
    assert videos["many-seed7"] == videos["one"] == videos["again"] and len(set(videos.values())) == 3
    assert sorted(path.name for path in tmp_path.glob("*.run")) == ["many-seed4.run", "many-seed7.run"]
