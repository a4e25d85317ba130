"""Directing the miniature backbone, whose videos can be judged: which ball is there, and when.

`RECAP_SEEDS=48 pytest -s` on this file measures the figures in `docs/directing.md`.
"""

import os
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image

from recap_core.cli import main
from recap_core.files import read_tensors
from recap_core.generate import generate
from recap_core.geometry import frames_in
from recap_core.latents import load_latents
from recap_core.mini import VAE, world
from recap_core.mini.judge import Look, Sightings
from recap_core.mini.model import load_models, prompt_embeds
from recap_core.pins import carry_bank, masked, pin_picture
from recap_core.presets import MINI
from recap_core.request import Models, Prompt, Request
from recap_core.runs import Run
from recap_core.start import build_encoder, start_from
from tests.directing.conftest import film, kill_after

SEEDS = range(int(os.environ.get("RECAP_SEEDS", "3")))
MOST, FEW = 40 / 48 * len(SEEDS), len(SEEDS) / 3
COMMAND = ["generate", "--backbone", "mini", "--flow", "dis", "--device", "cpu"]

mini, embeds = cache(load_models), cache(prompt_embeds)


@cache
def encoder():
    return build_encoder(read_tensors(VAE), torch.device("cpu"), torch.float32)


def portrait(seed):
    """One of the 12 balls, in another scene than the seed's video: its image, its mask and its look."""
    ring, centre, place = seed % 6, (seed + seed // 6) % 2, world.orbit(torch.tensor(5.0 * seed))
    scenery = world.scenery(world.SCENE_COLOURS[(seed + 1) % 3], 2 * world.SIDE)
    image = world.paint(scenery, place, world.ball_colours(torch.tensor(ring), torch.tensor(centre)), torch.ones(()))
    mask = (world.distances(place, world.SIDE)[0] < world.BALL_RADIUS).numpy() * np.uint8(255)
    return (
        image.clamp(0, 1).mul(255).byte().movedim(0, -1).numpy(),
        mask,
        Look(world.RINGS[ring], world.CENTRES[centre]),
    )


def shots(seed, *balls):
    """A block for each shot, with a ball or without. No patch scores, so the bank holds its pins alone."""
    scene, ball = world.SCENES[seed % 3], world.SUBJECTS[1 + seed // 3 % 2]
    prompts = [
        Prompt(embeds(scene, ball if there else "empty"), MINI.time_of(n), cut=n > 0) for n, there in enumerate(balls)
    ]
    frames = 3 * len(balls)
    return Request(tuple(prompts), frames_in(frames), *MINI.size, seed, MINI, scores=torch.zeros(frames, 8, 8))


def seen(request):
    return Sightings.in_latents(generate(Models(mini().transformer), request).latents)


def count(name, hits):
    print(f"\n{name}: {sum(hits)} of {len(hits)}")
    return sum(hits)


@pytest.mark.parametrize("use_mask", [True, False], ids=["masked", "whole"])
def test_a_pinned_ball_appears_in_its_own_colours(use_mask):
    at_once, later, undescribed, unpinned = [], [], [], []
    for seed in SEEDS:
        (image, mask, look), opening, entrance = portrait(seed), shots(seed, True, True), shots(seed, False, True)
        pin = pin_picture(opening, masked(image, mask) if use_mask else image, encoder())
        described = replace(pin, embeds=embeds(world.SCENES[(seed + 1) % 3], world.SUBJECTS[1]))
        at_once.append(seen(replace(opening, pins=(pin,))).look == look)
        for hits, pins in ((later, (described,)), (undescribed, (pin,)), (unpinned, ())):
            found = seen(replace(entrance, pins=pins))
            hits.append(found[:3].absent and found[3:].look == look)
    assert count("from the first frame", at_once) >= MOST
    assert count("after an empty shot", later) >= MOST
    assert count("after an empty shot, with no description", undescribed) > FEW
    assert count("after an empty shot, with no pin", unpinned) <= FEW


def test_a_carried_bank_brings_its_ball_into_a_new_scene(tmp_path):
    carried, alone = [], []
    for seed in SEEDS:
        first, _, run = film(mini(), replace(shots(seed, False, True), scores=None), tmp_path / "first")
        look, second = Sightings.in_latents(first.latents)[3:].look, shots(seed + 1000, True)
        carried.append(look is not None and seen(replace(second, pins=carry_bank(run))).look == look)
        alone.append(look is not None and seen(second).look == look)
    assert count("carried", carried) >= MOST
    assert count("not carried", alone) <= FEW


def test_the_ball_in_a_start_image_goes_on_and_returns_after_a_gap():
    hits = []
    for seed in SEEDS:
        (image, _, look), request = portrait(seed), shots(seed + 1, True, True, False, True)
        request = replace(request, prompts=(request.prompts[0], *request.prompts[2:]))
        found = seen(start_from(request, [image], encoder()))
        hits.append(found[:6].look == look and found[6:9].absent and found[9:].look == look)
    assert count("started from an image", hits) >= MOST


def test_a_timeline_and_its_continuation_on_the_command_line(tmp_path, monkeypatch):
    """The ball is in neither the sink nor the window when the run stops, so only a rebuilt bank can bring it back."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("night, empty\n0.5s cut: night, ball on the left\n0:01.3 cut: night, empty")
    (tmp_path / "b.txt").write_text("0:02 cut: night, ball on the right")
    assert not main([*COMMAND, "--timeline", "a.txt", "--seconds", "2", "--save-run", "a.run"])
    assert not main(
        [*COMMAND, "--timeline", "b.txt", "--frames", "45", "--continue", "a.run", "--save-latents", "b.latent"]
    )
    found = Sightings.in_latents(load_latents(tmp_path / "b.latent"))
    assert found[:3].absent and found[6:9].absent
    assert found[3:6].present and found[9:].look == found[3:6].look


def test_a_described_pin_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, mask, look = portrait(0)
    Image.fromarray(masked(image, mask)).save("ball.png")
    (tmp_path / "a.txt").write_text("meadow, empty\n0.5s cut: meadow, ball on the left")
    pin = ["--pin", "ball.png", "--pin-prompt", "desert, ball on the left"]
    assert not main([*COMMAND, *pin, "--timeline", "a.txt", "--frames", "21", "--save-latents", "a.latent"])
    assert Sightings.in_latents(load_latents(tmp_path / "a.latent"))[3:].look == look


def test_a_killed_process_resumes_and_its_ball_still_returns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shots = (
        "night, empty\n0.5s cut: night, ball on the left\n0:01.3 cut: night, empty\n8s cut: night, ball on the right"
    )
    (tmp_path / "a.txt").write_text(shots)
    film_it = [*COMMAND, "--timeline", "a.txt", "--frames", "141"]
    kill_after(3, [*film_it, "--output", "killed.mp4"])
    assert 9 <= Run.load(tmp_path / "killed.run").latent_frames < 36
    assert not main([*COMMAND, "--continue", "killed.run", "--save-latents", "resumed.latent"])
    assert not main([*film_it, "--save-latents", "unbroken.latent"])
    resumed = load_latents(tmp_path / "resumed.latent")
    assert torch.equal(resumed, load_latents(tmp_path / "unbroken.latent"))
    found = Sightings.in_latents(resumed)
    assert found[3:6].present and found[6:33].absent and found[33:].look == found[3:6].look


def test_several_seeds_give_the_balls_of_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    film_it = [*COMMAND, "--prompt", "desert, ball on the left", "--frames", "21"]
    assert not main([*film_it, "--seeds", "1-4", "--save-latents", "all.latent"])
    assert not main([*film_it, "--seed", "4", "--save-latents", "one.latent"])
    takes = [load_latents(tmp_path / f"all-seed{seed}.latent") for seed in range(1, 5)]
    assert torch.equal(takes[-1], load_latents(tmp_path / "one.latent"))
    assert len({Sightings.in_latents(take).look for take in takes} - {None}) > 1
