"""Whether the miniature's ball survives new scenes, and enters when it is brought in.

`RECAP_SEEDS=48 pytest -s` on this file measures the figures in `docs/directing.md`.
"""

import os
from contextlib import nullcontext
from dataclasses import replace

import pytest
from PIL import Image

from recap_core.cli import main
from recap_core.generate import generate
from recap_core.geometry import frames_in
from recap_core.job.build import Reference, build_request
from recap_core.latents import load_latents
from recap_core.memory import MemorySettings
from recap_core.mini import world
from recap_core.mini.judge import Sightings
from recap_core.novelty.shares import survivors
from recap_core.novelty.unseen import UnseenScorer
from recap_core.pins import masked
from recap_core.presets import MINI
from recap_core.request import Prompt, Request
from tests.directing.test_on_the_miniature import COMMAND, count, embeds, encoder, mini, portrait, seen, shots

MEASURING = "RECAP_SEEDS" in os.environ
SEEDS = range(7000, 7000 + int(os.environ.get("RECAP_SEEDS", "2")))
MOST = 44 / 48 * len(SEEDS)
only_measured = pytest.mark.skipif(not MEASURING, reason="a figure to compare with; set RECAP_SEEDS")


def returns(seed, models, bank_frames=0.5, enters=True):
    """Four scenes. The two in the middle are empty, and each cuts to other scenery, which floods the bank."""
    empty, ball, again = world.SUBJECTS[0], world.SUBJECTS[1 + seed % 2], world.SUBJECTS[2 - seed % 2]
    story = [(0, empty if enters else ball), (0, ball), (1, empty), (2, empty), (0, empty), (1, empty), (2, again)]
    prompts = tuple(
        Prompt(embeds(world.SCENES[(seed + place) % 3], subject), MINI.time_of(n), cut=n % 2 == 1, scene=n % 2 == 0)
        for n, (place, subject) in enumerate(story)
    )
    prompts = prompts if enters else (prompts[0], *prompts[2:])
    request = Request(prompts, frames_in(21), *MINI.size, seed, MINI, MemorySettings(bank_frames=bank_frames))
    found = Sightings.in_latents(generate(models if bank_frames else replace(models, decoder=None), request).latents)
    return found[3:6].present and found[6:18].absent and found[18:].look == found[3:6].look


def scored_by(rule):
    return mini() if rule == "flow" else replace(mini(), scorer=UnseenScorer)


@pytest.mark.parametrize("rule", ["flow", "unseen"])
def test_a_ball_from_the_first_of_four_scenes_returns_in_the_last(rule):
    assert count(f"{rule}, with shares", [returns(seed, scored_by(rule)) for seed in SEEDS]) >= MOST


@only_measured
@pytest.mark.parametrize(("rule", "size"), [("flow", 0.5), ("flow", 1), ("unseen", 0.5), ("unseen", 0.25)])
@pytest.mark.parametrize(("enters", "shares"), [(False, True), (False, False), (True, False)])
def test_the_figures_to_compare_with(enters, shares, rule, size, monkeypatch):
    """A ball that is there from the first frame scores less than one that enters, and so needs its share more."""

    def by_score_alone(scores, scenes, begun, room):
        return survivors(scores, scenes, 1, room)

    for module in () if shares else ("memory.bank", "novelty.unseen"):
        monkeypatch.setattr(f"recap_core.{module}.survivors", by_score_alone)
    hits = [returns(seed, scored_by(rule), size, enters) for seed in SEEDS]
    assert count(f"{rule}, {size}, {enters=}, {shares=}", hits) > len(SEEDS) / 2 or not shares


@only_measured
@pytest.mark.parametrize("enters", [False, True])
def test_without_a_bank_it_returns_by_chance(enters):
    assert count(f"no bank, {enters=}", [returns(seed, mini(), 0, enters) for seed in SEEDS]) <= len(SEEDS) / 3


def directed(request, prompts, *pins):
    built = build_request(request.video, prompts, None, pins, open_encoder=lambda: nullcontext(encoder()))
    return seen(replace(built, scores=request.scores))


def test_a_ball_that_is_pinned_later_enters_in_its_own_colours():
    hits = []
    for seed in SEEDS:
        (image, mask, look), request = portrait(seed), shots(seed, False, False, True)
        found = directed(request, request.prompts, Reference(masked(image, mask), seconds=MINI.time_of(2)))
        hits.append(found[:6].absent and found[6:].look == look)
    assert count("pinned later", hits) >= 40 / 48 * len(SEEDS)


def test_a_scene_opens_on_its_image_and_goes_on_from_it():
    hits = []
    for seed in SEEDS:
        (image, _, look), request = portrait(seed), shots(seed, False, True, True)
        opens = Prompt(
            embeds(world.SCENES[(seed + 1) % 3], world.SUBJECTS[1]), MINI.time_of(1), scene=True, image=image
        )
        found = directed(request, (request.prompts[0], opens))
        hits.append(found[:3].absent and found[3:].look == look)
    assert count("opened on an image", hits) >= 40 / 48 * len(SEEDS)


def test_a_storyboard_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in (0, 1):
        Image.fromarray(portrait(seed)[0]).save(f"{seed}.png")
    (tmp_path / "a.txt").write_text("desert, ball on the left\n1.3s scene: night, ball on the left")
    stills = ["--start", "0.png", "--shot-image", "1.3s", "1.png", "--bank-frames", "0"]
    assert not main([*COMMAND, *stills, "--timeline", "a.txt", "--frames", "45", "--save-latents", "a.latent"])
    found = Sightings.in_latents(load_latents(tmp_path / "a.latent"))
    assert [found[:6].look, found[6:].look] == [portrait(seed)[2] for seed in (0, 1)]
