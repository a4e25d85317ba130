"""What pinning and carrying do to the memory. `test_on_the_miniature.py` checks what they do to the video."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.memory.policy import BASELINE, MemorySettings
from recap_core.pins import carry_bank, masked, pin_picture
from recap_core.presets import FRAMEWISE, LONGLIVE, SELF_FORCING
from recap_core.request import Models, Prompt, Tuning
from recap_core.request.inputs import Pin
from recap_core.runs import with_pins
from recap_core.trace import Trace
from tests import golden_cases as golden
from tests import small_models
from tests.directing.conftest import film

IMAGE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def pin(key="pin", patches=(5, 6), block=3):
    tiles = torch.from_numpy(IMAGE[:16, :16]).expand(len(patches), -1, -1, -1)
    return Pin(golden.draw(key, 16, block, 6, 8), torch.tensor(patches), tiles)


def scored(frames=12, **changes):
    """Scores that rise, so that every block evicts all that it can."""
    return small_models.request(scores=1 + torch.arange(frames * 12.0).view(frames, 3, 4), **changes)


def test_every_pin_outlasts_the_bank_and_takes_none_of_its_room(models):
    """With no sink, and a cut before the last block, nothing but the bank reaches that block."""
    prompts = (Prompt(golden.embeds()), Prompt(golden.embeds(), golden.at(9), cut=True))
    request = scored(
        prompts=prompts, given=golden.draw("given", 16, 9, 6, 8), memory=MemorySettings(sink_strength=1, sink_frames=0)
    )
    one_layer = Models(golden.transformer(shape=replace(small_models.SLIM, layers=1)))  # keys depend on one patch

    def last_block(*pins):
        result = generate(one_layer, replace(request, pins=pins))
        assert result.trace.held(2)[:, 0].tolist() == [8] * 12
        return result.latents[:, 9:]

    first, second = pin("a", (5, 30)), pin("b", (0,))
    both = last_block(first, second)
    assert golden.distance(last_block(second, first), both) < 1e-5
    assert min(golden.distance(last_block(one), both) for one in (first, second)) > 1e-3
    only_its_patch = torch.zeros_like(second.latents)
    only_its_patch[:, 0, :2, :2] = second.latents[:, 0, :2, :2]
    assert golden.distance(last_block(first, replace(second, latents=only_its_patch)), both) < 1e-5


@pytest.mark.parametrize("backbone", [SELF_FORCING, LONGLIVE, FRAMEWISE], ids=lambda backbone: backbone.name)
def test_a_pinned_run_continues_exactly_wherever_its_cache_is(models, tmp_path, backbone):
    models, prompts = (
        Models(models.transformer),
        (Prompt(golden.embeds()), Prompt(golden.embeds("later"), golden.at(3))),
    )
    pins = (pin("a", block=backbone.block), replace(pin("b", block=backbone.block), embeds=golden.embeds("own")))
    request = scored(9, prompts=prompts, pictures=33, backbone=backbone, pins=pins)
    resumed = film(models, replace(request, pictures=21), tmp_path / "run")[2].resume(pictures=33)
    found = generate(models, replace(resumed, scores=request.scores), tuning=Tuning(cache_in_ram=True))
    assert torch.equal(found.latents, generate(models, request).latents)
    for again in (pins, pins[:1]):
        assert list(map(id, with_pins(resumed, again).pins)) == list(map(id, resumed.pins))


def test_a_pin_keeps_its_place_and_its_prompt_when_continued_or_carried(models, tmp_path):
    run = film(Models(models.transformer), scored(3, pictures=9, pins=(pin(),)), tmp_path / "run")[2]
    (carried,) = carry_bank(run, share=0)
    assert torch.equal(carried.embeds, run.prompts[0].embeds)
    assert len(with_pins(run.resume(), [carried]).pins) == 1
    for other in (pin(patches=(6, 7)), replace(pin(), embeds=golden.embeds("other"))):
        assert [pin.seconds for pin in with_pins(run.resume(), [other]).pins] == [0, run.seconds]


def test_a_mask_of_any_size_or_kind_picks_the_same_patches(encoder):
    white = np.zeros((6, 8), np.uint8)
    white[2:4, 2:6] = 255
    clear = np.dstack([np.zeros((48, 64, 3), np.uint8), white.repeat(8, 0).repeat(8, 1)])
    for mask in (white, clear):
        assert pin_picture(small_models.request(), masked(IMAGE, mask), encoder).patches.tolist() == [29, 30]
    with pytest.raises(RecapError, match="nothing to pin"):
        pin_picture(small_models.request(), masked(IMAGE, 0 * white), encoder)


def test_a_tall_image_is_pinned_whole_and_its_margins_are_not(encoder):
    found = pin_picture(small_models.request(), IMAGE[:, :32], encoder)
    assert (found.patches % 12).tolist() == [1, 2, 5, 6, 9, 10]
    assert np.array_equal(found.tiles[-1], IMAGE[32:, 16:32])


def test_what_is_carried_is_what_the_bank_held(models, tmp_path):
    result, frames, run = film(models, scored(pictures=33, pins=(pin(),)), tmp_path / "first")
    own, carried = carry_bank(run, share=0.5)
    assert torch.equal(own.latents, pin().latents) and torch.equal(carried.latents, result.latents[:, 6:])
    best = sorted(result.trace.held(2)[:6].tolist())
    assert carried.patches.tolist() == [(number - 6) * 12 + row * 4 + col for number, row, col in best]
    for tile, (number, row, col) in zip(carried.tiles, best, strict=True):
        assert torch.equal(tile, frames[4 * number, 16 * row : 16 * row + 16, 16 * col : 16 * col + 16])


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"memory": BASELINE}, "novelty bank, which is off"),
        ({"memory": replace(BASELINE, policy="memrope")}, "novelty bank, which is off"),
        ({"width": 80}, "comes from a 64x48 video in blocks of 3, and this one is 80x48"),
        ({"pins": (pin(patches=range(36)),) * 2}, "72 patches are pinned or carried, and the most is 48"),
        ({"pins": (pin(patches=(36,)),)}, "do not fit its block"),
    ],
)
def test_refusals(changes, complaint):
    with pytest.raises(RecapError, match=complaint):
        small_models.request(**{"pins": (pin(),)} | changes)


def test_pinning_and_carrying_on_the_command_line(recap, files, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "hero.png")
    Image.fromarray(np.pad(np.full((16, 16), 255, np.uint8), ((16, 16), (32, 16)))).save(tmp_path / "mask.png")
    options = ("--prompt-embeds", files / "prompt.0.safetensors", "--frames", 9)
    assert "bank, which is off" in recap(*options, "--pin", "hero.png", "--bank-frames", 0, "--checkpoint", "unread.pt")
    assert "needs a run to carry from" in recap(*options, "--carry-share", 0.5)
    assert not recap(*options, "--pin", "hero.png", "mask.png", "--save-run", "a.run", "--save-trace", "a.trace")
    assert not recap(*options, "--carry-bank", "a.run", "--save-trace", "b.trace")
    first, second = (Trace.load(tmp_path / name) for name in ("a.trace", "b.trace"))
    assert first.pinned.tolist() == [[1, 2]] and np.array_equal(first.pinned_tiles[0], IMAGE[16:32, 32:48])
    assert sorted(second.pinned.tolist()) == sorted([[1, 2], *first.held(0)[:, 1:].tolist()]) and len(second.pinned) > 1
