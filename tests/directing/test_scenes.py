"""What a scene does to the sink and the bank. `test_cast_on_the_miniature.py` checks what it does to the video."""

import random
from dataclasses import replace

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.geometry import Grid
from recap_core.memory import MemorySettings
from recap_core.memory.bank import Bank
from recap_core.memory.policy import BASELINE
from recap_core.memory.recap import RecapMemory
from recap_core.model.cache import KVCache
from recap_core.model.skeleton import WanShape
from recap_core.novelty.unseen import UnseenScorer
from recap_core.pins import carry_bank
from recap_core.presets import LONGLIVE, SELF_FORCING
from recap_core.request import Models, Prompt
from recap_core.trace import Trace
from recap_core.visual.report import describe
from tests import golden_cases as golden
from tests.directing.conftest import film
from tests.directing.test_pins import scored
from tests.directing.test_reuse import A, B, C, small
from tests.test_bank import tied_scores


@pytest.mark.parametrize("seed", range(30))
def test_each_scene_keeps_its_best_and_the_rest_of_the_bank_goes_by_score(seed):
    draw = random.Random(seed)
    bank, held, scores, scenes = Bank(draw.randint(1, 14)), [], [], []
    for block in range(12):
        opens = block > 0 and draw.random() < 0.35
        if opens:
            bank.new_scene(len(scores))
        offered = tied_scores(draw, 6) * draw.choice((1, 1, 10))
        turnover, _ = bank.offer(offered, len(scores))
        new = [len(scores) + at for at in range(6) if offered[at] > 0]
        scores, scenes = scores + offered.tolist(), scenes + [(scenes[-1] if scenes else 0) + opens] * 6

        ranked, share = sorted(held + new, key=lambda p: (-scores[p], p)), max(1, bank.capacity // (scenes[-1] + 1))
        sure = [p for at, p in enumerate(ranked) if sum(scenes[q] == scenes[p] for q in ranked[:at]) < share]
        stays = (sure + [p for p in ranked if p not in sure])[: bank.capacity]
        assert turnover.evicted.tolist() == [p for p in held if p not in stays]
        held = [p for p in ranked if p in stays]
        assert bank.patches.tolist() == held


def test_unseen_mirrors_a_bank_with_shares():
    draw, bank, scorer = torch.Generator().manual_seed(0), Bank.of_frames(0.5, 24), UnseenScorer(0, 0.5)
    for block in range(6):
        if block in (2, 4):
            scorer.new_scene()
            bank.new_scene(72 * block)
        colours = 128 + (60 + 12 * block) * (2 * torch.rand(3, 4, 6, 3, generator=draw) - 1)  # ever more vivid
        frames = colours.byte().repeat_interleave(4, 0).repeat_interleave(16, 1).repeat_interleave(16, 2)
        bank.offer(scorer(frames[0 if block else 3 :]), 72 * block)
        assert [score for score in scorer.state()["scores"].tolist() if score] == bank.scores.tolist()
    assert (bank.patches // 144).bincount().tolist() == [4, 4, 4]


def views(backbone, scenes, cuts, **settings):
    """For each block, read back from a real cache: the time of each latent frame in sight, and the reinforced ones."""
    memory = RecapMemory(MemorySettings(bank_frames=0, **settings), backbone, Grid(1, 1))
    cache = KVCache(WanShape(dim=128, layers=1), memory.grid, memory.capacity, golden.CPU, torch.float32)
    keys = torch.tensor([1.0, 0.0]).repeat(1, 3, 1, 64)
    for first in range(0, 60, 3):
        if first in scenes:
            memory.scene(first)
        if first in cuts:
            memory.cut()
        memory.recall(cache, first, 3)
        cache.write(0, keys.clone(), keys.clone(), (first + torch.arange(3.0)).view(1, 3, 1, 1) + 0 * keys)
        slowest, names = cache.layers[0].keys[: cache.in_sight, 0, 42:44].double(), cache.layers[0].values[:, 0, 0]
        times = (slowest[:, 1].atan2(slowest[:, 0]) * 10000 ** (42 / 44)).round().long().tolist()
        names = names[: cache.in_sight].long().tolist()
        yield dict(zip(names, times, strict=True)), names[-cache.bias.keys :] if cache.bias else []


@pytest.mark.parametrize("settings", [{}, {"positions": "absolute"}, {"window": 12, "sink_frames": 5}], ids=str)
def test_after_its_opening_block_a_scene_is_seen_as_a_new_video_would_be(settings):
    video, found = (
        list(views(SELF_FORCING, (), (9,), **settings)),
        list(views(SELF_FORCING, (15, 18), (27,), **settings)),
    )
    for (times, sink), expected in zip(found[7:], video[1:], strict=False):
        assert ({name - 18: time for name, time in times.items()}, [name - 18 for name in sink]) == expected
    size = settings.get("sink_frames", 1)
    assert (sorted(found[5][0]), found[5][1]) == ([*range(size), 15, 16, 17], [])
    assert (sorted(found[6][0]), found[6][1]) == ([*range(15, 15 + min(3, size)), 18, 19, 20], [])


@pytest.mark.parametrize(
    "changes",
    [{"memory": replace(BASELINE, policy=policy)} for policy in ("deep-forcing", "memrope", "rolling-sink")]
    + [{"memory": MemorySettings(bank_frames=0), "backbone": LONGLIVE}],
    ids=["deep-forcing", "memrope", "rolling-sink", "encoded again"],
)
def test_without_a_bank_a_scene_leaves_the_old_place_behind_and_a_cut_does_not(changes):
    """With one layer, keys depend on their own latents alone, so a given opening block carries nothing across."""
    models, still = (
        Models(golden.transformer(shape=WanShape(dim=128, ffn_dim=64, layers=1))),
        golden.draw("still", 16, 3, 4, 4),
    )

    def ending(opening, **mark):
        prompts = (Prompt(opening), Prompt(C, golden.at(6), opening=still, **mark), Prompt(A, golden.at(12)))
        return generate(models, small(prompts=prompts, pictures=129, **changes)).latents[:, 9:]

    assert torch.equal(ending(A, scene=True), ending(B, scene=True))
    assert not torch.equal(ending(A, cut=True), ending(B, cut=True))


def test_the_trace_and_a_carried_bank_follow_the_scenes(models, tmp_path):
    prompts = (Prompt(A, scene=True), Prompt(B, golden.at(3), scene=True), Prompt(C, golden.at(9), scene=True))
    result, _, run = film(
        Models(models.transformer), scored(prompts=(*prompts, Prompt(A, 60, scene=True))), tmp_path / "a"
    )
    result.trace.save(tmp_path / "a.trace")
    trace = Trace.load(tmp_path / "a.trace")
    assert describe(trace)["scenes"] == [1, 3] and trace.held(3)[:, 0].tolist() == [11] * 4 + [8] * 4 + [2] * 4
    for share, patches in ((1, [32, 33, 34, 35]), (0.5, [34, 35])):
        carried = carry_bank(run, share)
        assert [pin.patches.tolist() for pin in carried] == [patches] * 3
        assert all(
            map(torch.equal, (pin.latents for pin in carried), (result.latents[:, n : n + 3] for n in (0, 6, 9)))
        )

    replace(trace, scenes=(3, 1)).save(tmp_path / "b.trace")
    with pytest.raises(RecapError, match="damaged trace"):
        Trace.load(tmp_path / "b.trace")
