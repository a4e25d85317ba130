"""Bringing someone in later: a pin that starts at a time, and a shot that opens on an image."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from PIL import Image

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.job.build import build_request
from recap_core.memory import MemorySettings
from recap_core.notes import notes
from recap_core.pins import carry_bank
from recap_core.presets import FRAMEWISE, LONGLIVE, SELF_FORCING
from recap_core.request import Models, Prompt, Tuning
from recap_core.runs import Run, with_pins
from recap_core.runs.store import RunStore
from recap_core.trace import Trace
from tests import golden_cases as golden
from tests import small_models
from tests.directing.conftest import film
from tests.directing.test_pins import IMAGE, pin, scored
from tests.directing.test_reuse import A, B, C, press_run


def pin_at(latent_frame, *arguments, **changes):
    return replace(pin(*arguments, **changes), seconds=golden.at(latent_frame))


@pytest.mark.parametrize("backbone", [SELF_FORCING, LONGLIVE, FRAMEWISE], ids=lambda backbone: backbone.name)
def test_a_pin_changes_nothing_before_its_time_and_a_continued_run_may_add_it(models, tmp_path, backbone):
    models, prompts = Models(models.transformer), (Prompt(A), Prompt(B, golden.at(6)), Prompt(C, golden.at(9)))
    first, second, third = (pin_at(at, str(at), (at, 0), block=backbone.block) for at in (3, 6, 9))
    request = scored(prompts=prompts, backbone=backbone, pins=(third, second, first))
    whole = generate(models, request).latents
    fewer = generate(models, replace(request, pins=(first,))).latents
    assert torch.equal(whole[:, :6], fewer[:, :6]) and golden.distance(whole[:, 6:7], fewer[:, 6:7]) > 1e-4

    run = film(
        models, replace(request, pictures=21, pins=(first, pin_at(9, "dropped", block=backbone.block))), tmp_path / "a"
    )[2]
    resumed = with_pins(run.resume(pictures=45), [third, replace(second, seconds=0)])  # one that is due starts at once
    found = generate(models, replace(resumed, scores=request.scores), tuning=Tuning(cache_in_ram=True))
    assert torch.equal(found.latents, whole) and found.trace.pinned_from.tolist() == [
        at // backbone.block for at in (3, 3, 6, 6, 9, 9)
    ]


def test_pins_that_wait_are_not_overwritten_by_a_full_cache():
    """With one layer and no sink, the last block sees the same whenever its pins started."""
    models = Models(golden.transformer(shape=replace(small_models.SLIM, layers=1)))
    request = scored(
        15, pictures=57, given=golden.draw("given", 16, 12, 6, 8), memory=MemorySettings(sink_strength=1, sink_frames=0)
    )

    def last_block(*times):
        pins = tuple(pin_at(at, str(number), range(number, 36, 3)) for number, at in enumerate(times))
        return generate(models, replace(request, pins=pins)).latents[:, 12:]

    assert golden.distance(last_block(9, 12, 6), at_once := last_block(0, 0, 0)) < 1e-5
    assert golden.distance(last_block(9, 15, 6), at_once) > 1e-3


def test_a_new_pin_or_image_reuses_all_that_comes_before_it(models, tmp_path):
    store, request = (
        RunStore(tmp_path / "runs", 1e9),
        small_models.request(prompts=(Prompt(A), Prompt(B, golden.at(6), True))),
    )
    opens = (request.prompts[0], replace(request.prompts[1], opening=golden.draw("still", 16, 3, 6, 8)))
    edits = ({}, {"pins": (pin_at(9),)}, {"pins": (pin_at(12),)}, {"prompts": opens})
    reused = [
        press_run(models, replace(request, **edit), store, tmp_path / f"{n}.mp4")[1] for n, edit in enumerate(edits)
    ]
    assert reused == [0, 3, 4, 2]


def test_carrying_takes_the_pins_that_had_started_under_their_own_prompt(models, tmp_path):
    request = scored(6, pictures=21, prompts=(Prompt(A), Prompt(B, golden.at(3))), pins=(pin_at(3), pin_at(6, "late")))
    assert notes(request)[:2] == [
        "Patches pinned in the bank: 2 from 0:00.56. Pinning has been tried on the miniature model only.",
        "The video ends before the pin for 0:01.31.",
    ]
    run = film(Models(models.transformer), request, tmp_path / "a")[2]
    own, held = carry_bank(run, seconds=30)
    assert torch.equal(own.latents, pin().latents) and torch.equal(own.embeds, run.prompts[1].embeds)
    assert own.seconds == held.seconds == 30


def test_a_shot_opens_on_its_image_when_continued_and_when_retaken(models, encoder, tmp_path):
    prompts = (Prompt(A), Prompt(B, golden.at(6), image=IMAGE))
    request = build_request(small_models.request().video, prompts, open_encoder=lambda: nullcontext(encoder))
    whole, _, run = film(models, request, tmp_path / "whole")
    assert request.prompts[1].cut and torch.equal(whole.latents[:, 6:9], request.prompts[1].opening)
    short = film(models, replace(request, pictures=9), tmp_path / "short")[2]
    assert torch.equal(generate(models, short.resume(pictures=45)).latents, whole.latents)
    again = generate(models, run.retaken(2).resume((Prompt(C),), seed=1)).latents
    assert list(map(torch.equal, again.split(3, 1), whole.latents.split(3, 1))) == [True, True, True, False]


def test_a_backbone_that_holds_an_image_makes_the_rest_of_that_block(models, encoder):
    video = small_models.request(
        backbone=replace(SELF_FORCING, holds_image=True), memory=MemorySettings(bank_frames=0)
    ).video
    prompts = (Prompt(A), Prompt(B, golden.at(6), image=IMAGE))
    request = build_request(video, prompts, open_encoder=lambda: nullcontext(encoder))
    one, other = (generate(Models(models.transformer), replace(request, seed=seed)).latents for seed in (1, 2))
    assert torch.equal(one[:, 6:7], request.prompts[1].opening) and not torch.equal(one[:, 7], other[:, 7])


@pytest.mark.parametrize(
    ("marks", "complaint"),
    [
        ({"image": IMAGE}, "not encoded yet"),
        ({"opening": torch.zeros(16, 3, 6, 8), "seconds": golden.at(3)}, "it is the start that opens the video"),
        ({"opening": torch.zeros(16, 3, 6, 6)}, "of a 48x48 video, not 64x48"),
        ({"opening": torch.zeros(16, 6, 6, 8)}, "not on one block"),
    ],
)
def test_refusals(marks, complaint):
    with pytest.raises(RecapError, match=complaint):
        small_models.request(prompts=(Prompt(A), Prompt(B, **{"seconds": 2} | marks)), given=torch.zeros(16, 6, 6, 8))


def test_pins_at_a_time_on_the_command_line(recap, files, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "hero.png")
    options = ("--prompt-embeds", files / "prompt.0.safetensors", "--frames", 21)
    assert "a time first" in recap(*options, "--pin-at", "0:01")
    assert "is not a time" in recap(*options, "--pin-at", "hero.png", "0:01")
    assert "--carry-at needs a run" in recap(*options, "--carry-at", 1)
    assert "goes to --start" in recap(*options, "--shot-image", 0, "hero.png")
    assert "line of --timeline at 0:01" in recap(*options, "--shot-image", 1, "hero.png")
    assert not recap(*options, "--save-run", "a.run")
    assert not recap("--continue", "a.run", "--frames", 45, "--pin-at", "2s", "hero.png", "--save-run", "b.run")
    assert list(Run.load(tmp_path / "b.run").resume().pins_by_block) == [3]
    assert not recap(*options, "--carry-bank", "b.run", "--carry-at", "0.5", "--save-trace", "c.trace")
    assert set(Trace.load(tmp_path / "c.trace").pinned_from.tolist()) == {1}
