"""The admission rules besides flow: random, recent and DINOv2 diversity."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file
from torch.nn.functional import normalize, one_hot

from recap_core.cli import main
from recap_core.generate import generate
from recap_core.memory.bank import Bank
from recap_core.novelty import diversity
from recap_core.novelty.diversity import DiversityScorer, cluster
from recap_core.novelty.history import RandomScorer, RecentScorer
from recap_core.trace import Trace
from tests import golden_cases as golden
from tests import small_models


def blank(frames):
    return torch.zeros(frames, 64, 80, 3, dtype=torch.uint8)


def bank_after(scorer, capacity, blocks):
    bank = Bank(capacity)
    for block in range(blocks):
        bank.offer(scorer(blank(12 if block else 9)), block * 3 * 20)
    return bank.patches


def test_random_is_a_uniform_sample_of_the_past():
    patches = torch.cat([bank_after(RandomScorer(seed), 30, 10) for seed in range(100)])
    for counts in ((patches // 20).bincount(), (patches % 20).bincount()):  # by frame and by place
        expected = counts.float().mean()
        assert ((counts - expected) ** 2 / expected).sum() < 2 * len(counts)


def test_recent_holds_the_newest_frames():
    frames = bank_after(RecentScorer(0), 50, 10) // 20
    assert frames.tolist() == [29] * 20 + [28] * 20 + [27] * 10


@pytest.mark.parametrize("rule", [RandomScorer, RecentScorer])
def test_lots_follow_the_seed_and_not_the_block_size(rule):
    framewise, chunkwise = rule(5), rule(5)
    scores = torch.cat([framewise(blank(count)) for count in (1, 4, 4, 4, 4, 4)])
    assert torch.equal(scores, torch.cat([chunkwise(blank(9)), chunkwise(blank(12))]))
    assert not torch.equal(scores, rule(6)(blank(21)))


def test_a_longer_or_continued_run_begins_with_the_shorter_one():
    models = replace(small_models.models(), scorer=RandomScorer)
    short, long = (generate(models, small_models.request(pictures=count)) for count in (33, 57))
    continued = generate(models, small_models.request(pictures=57, given=short.latents))
    assert torch.equal(long.latents[:, :9], short.latents)
    assert torch.equal(continued.latents, long.latents) and torch.equal(continued.trace.until, long.trace.until)


@pytest.mark.parametrize("seed", range(5))
def test_kmeans_finds_planted_clusters_of_any_weight(seed):
    planted = normalize(golden.draw("centres", 6, 32, seed=seed), dim=1)
    members = torch.arange(6).repeat_interleave(torch.tensor([200, 50, 9, 3, 1, 1]))
    points = normalize(planted[members] + 0.03 * golden.draw("spread", len(members), 32, seed=seed), dim=1)
    weights = 1 + golden.draw("weights", len(members), seed=seed).abs()

    centres, gathered = cluster(points, weights, 6)
    order = (planted @ centres.T).argmax(dim=1)
    for index, found in enumerate(order):
        inside = members == index
        assert torch.allclose(centres[found], normalize(weights[inside] @ points[inside], dim=0), atol=1e-5)
        assert gathered[found] == pytest.approx(float(weights[inside].sum()))


def kinds_by_colour(frames, rows, cols):
    """Features in which each shade of red is a kind of its own."""
    return None, one_hot(frames[:, ::16, ::16, 0].long(), 256).float()


def test_diversity_admits_one_patch_of_a_new_kind_once():
    frames = blank(17)
    frames[8, 16:48, 32:64] = 1  # latent frame 2, and again in 4
    frames[16, :32, :32] = 1
    frames[16, 48:, 64:] = 2
    frames[11, :16, :16] = 3  # not its latent frame's last frame
    scorer = DiversityScorer(kinds_by_colour)
    scores = torch.cat([scorer(frames[:9]), scorer(frames[9:])])
    assert scores.nonzero().tolist() == [[2, 1, 2], [4, 3, 4]]


def test_diversity_keeps_a_bounded_past_that_counts_every_patch(monkeypatch):
    monkeypatch.setattr(diversity, "CLUSTERS", 8)
    scorer, generator = DiversityScorer(kinds_by_colour), torch.Generator().manual_seed(0)
    for count in (9, 12, 12, 12):
        scores = scorer(torch.randint(256, blank(count).shape, generator=generator, dtype=torch.uint8))
        assert scores.count_nonzero(dim=(1, 2)).max() <= 8
    assert len(scorer._centres) == 8 and scorer._weights.sum() == 12 * 20


def test_dinov2_ranks_a_subject_that_appears_above_the_scene(published_dino):
    frames = torch.linspace(60, 160, 128)[:, None, None].expand(9, 128, 128, 3).byte()
    frames[1:] += 3
    ball = (torch.arange(128) - 88)[:, None] ** 2 + (torch.arange(128) - 40) ** 2 < 20**2
    frames[5:, ball] = torch.tensor([230, 30, 30], dtype=torch.uint8)
    scores = DiversityScorer(published_dino)(frames)
    frame, row, col = torch.unravel_index(scores.flatten().topk(4).indices, scores.shape)
    assert (frame == 2).all() and ((row - 5).abs() <= 1).all() and ((col - 2).abs() <= 1).all()


@pytest.mark.parametrize(("name", "rule"), [("random", RandomScorer), ("recent", RecentScorer)])
def test_the_command_line_seeds_the_rule_and_needs_no_flow_model(name, rule, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_file(golden.weights(small_models.SLIM), "model.safetensors")
    save_file(small_models.vae_weights(), "vae.safetensors")
    save_file({"prompt_embeds": golden.embeds()}, "prompt.safetensors")
    command = (
        f"generate --admission {name} --checkpoint model.safetensors --vae vae.safetensors --flow-weights none.pth "
        "--prompt-embeds prompt.safetensors --frames 21 --width 80 --height 64 --seed 9 --device cpu "
        "--save-latents out.latent --save-trace trace.safetensors"
    )
    assert main(command.split()) == 0
    assert torch.equal(Trace.load(tmp_path / "trace.safetensors").scores, rule(9)(blank(21)))


@pytest.mark.parametrize(
    ("options", "reason"),
    [("--admission random --memory memrope", "has none"), ("--admission dino --entry-boost", "does not use")],
)
def test_senseless_options_are_refused(options, reason, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["generate", "--prompt", "a fox", *options.split()]) == 2
    assert reason in capsys.readouterr().err
