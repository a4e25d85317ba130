"""Files that a release wrote must always open, and mean the same. Never write the samples again."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.latents import load_latents
from recap_core.pins import carry_bank
from recap_core.runs import HEAD, Run
from recap_core.timeline import read_timeline
from recap_core.trace import Trace
from tests import golden_cases as golden

SAMPLES = Path(__file__).with_name("samples")


def test_a_run_that_stopped_goes_on_to_the_latents_and_trace_of_the_whole(models):
    run, whole = Run.load(SAMPLES / "v1.run"), Trace.load(SAMPLES / "v1.trace")
    assert (run.video.size, run.latent_frames, run.video.frames, run.past.seeds) == ((32, 32), 6, 33, {0: 1, 3: 2})
    assert [(prompt.seconds, prompt.cut) for prompt in run.prompts] == [(0, False), (21 / 16, True)]
    result = generate(models, run.resume())
    assert golden.distance(result.latents, load_latents(SAMPLES / "v1.latent")) < golden.TOLERANCE
    assert torch.equal(result.trace.held(1), whole.held(1))
    assert sum(len(pin.patches) for pin in carry_bank(run)) == 1 + len(whole.held(1))


def test_a_run_of_version_2_goes_on_with_its_scene_seed_and_source(models):
    run = Run.load(SAMPLES / "v2.run")
    assert (run.blocks, run.video.frames, run.source.strength) == (2, 33, 0.5)
    assert [(p.text, p.scene, p.seed) for p in run.prompts] == [("A fox.", False, None), ("Its den.", True, 5)]
    assert all(block.carries and block.clip_frames for block in run.kept)
    whole = load_latents(SAMPLES / "v2.latent")
    assert golden.distance(generate(models, run.resume()).latents, whole) < golden.TOLERANCE


def test_a_trace():
    trace = Trace.load(SAMPLES / "v1.trace")
    assert (trace.block_frames, trace.capacity, trace.blocks, trace.pinned.tolist()) == (3, 4, 3, [[1, 0]])
    assert trace.held(2).tolist() == [[2, 1, 1], [6, 1, 0], [4, 0, 0], [4, 0, 1]]
    torch.testing.assert_close(trace.attention.sum(1), torch.ones(3))


def test_a_timeline():
    cues = [(cue.seconds, cue.cut, cue.text[:9]) for cue in read_timeline(SAMPLES / "timeline.txt")]
    assert cues == [
        (0, False, "A fox tro"),
        (12, False, "2 ravens "),
        (30.5, True, "Le renard"),
        (75, False, "The fox w"),
    ]


def test_a_newer_version_is_refused(tmp_path):
    head = Path(shutil.copytree(SAMPLES / "v1.run", tmp_path / "v3.run"), HEAD)
    with safe_open(head, "pt") as file:
        facts = json.loads(file.metadata()["recap"])
    save_file(load_file(SAMPLES / "v1.run" / HEAD), head, {"recap": json.dumps(facts | {"version": 3})})
    with pytest.raises(RecapError, match="written by a newer"):
        Run.load(head.parent)
