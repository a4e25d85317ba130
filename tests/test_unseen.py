"""The unseen admission rule, and what every scorer carries from block to block."""

import random

import pytest
import torch
from safetensors.torch import load, save

from recap_core.files import DAMAGE
from recap_core.memory.bank import Bank
from recap_core.novelty.admission import ADMISSIONS, ScorerParts, open_admission
from recap_core.novelty.flow import dis
from recap_core.novelty.scorer import NoveltySettings
from recap_core.novelty.unseen import UnseenScorer
from tests.newcomers import blocks_of, on_newcomer, scene, scores_of

SMALL = (96, 160)


@pytest.mark.parametrize(
    ("arrival", "camera", "light"),
    [
        *(("enters", "still", "flickers"), ("emerges", "still", "drifts"), ("fades in", "still", "steady")),
        *(("enters", "pans", "steady"), ("emerges", "zooms", "flickers"), ("fades in", "pans", "drifts")),
    ],
)
def test_the_best_patches_lie_on_the_newcomer(arrival, camera, light):
    frames, cover = scene(arrival, camera, light, seed=100, size=(208, 352), latent_frames=15)
    assert on_newcomer(scores_of(UnseenScorer(), frames), cover) >= 0.85 * 130


@pytest.mark.parametrize("light", ["steady", "flickers", "drifts"])
def test_nothing_fires_when_only_the_light_changes(light):
    frames, _ = scene(None, "still", light, seed=101, size=SMALL, latent_frames=45)
    assert not scores_of(UnseenScorer(), frames).any()


def painted(*squares):
    """An empty scene, then a frame for each `(column, colour)` with a plain square of 3x3 patches there."""
    frames = scene(None, size=SMALL, latent_frames=2)[0][:1].repeat(1 + len(squares), 1, 1, 1)
    for frame, (column, colour) in zip(frames[1:], squares, strict=True):
        frame[32:80, 16 * column : 16 * column + 48] = torch.tensor(colour)
    return frames


RED, BLUE = (220, 20, 20), (40, 40, 150)


def test_a_plain_subject_enters_whole_and_once():
    scores = scores_of(UnseenScorer(), painted((1, RED), (1, RED), (6, RED), (1, BLUE), (3, RED)))
    assert scores.count_nonzero(dim=(1, 2)).tolist() == [0, 9, 0, 0, 9, 0]
    assert scores[1, 2:5, 1:4].all()


def test_what_a_small_bank_has_lost_is_new_again():
    frames = painted((1, BLUE), (1, RED), (1, BLUE))
    assert not scores_of(UnseenScorer(0, 1.0), frames)[3].any()
    bank, scores = Bank.of_frames(1 / 60, 60), scores_of(UnseenScorer(0, 1 / 60), frames)
    bank.offer(scores[:3], 0)
    assert bank.patches // 60 == 2 and scores[3].count_nonzero() == 9


def test_a_slow_fade_is_stored_near_its_full_strength():
    empty, full = painted((1, RED)).float()
    frames = torch.stack([empty.lerp(full, step / 47) for step in range(48)]).byte()
    assert scores_of(UnseenScorer(), frames).amax(dim=(1, 2)).argmax() >= 30


def test_a_new_scene_is_the_sink_and_the_cast_stays_known():
    first, scorer = painted((1, RED), (1, RED)), UnseenScorer()
    second = painted((5, RED), (5, BLUE))
    second[:, :32] = torch.tensor((250, 200, 0))
    scorer(blocks_of(first)[0])
    scorer.new_scene()
    assert scorer(second.repeat_interleave(4, dim=0)).count_nonzero(dim=(1, 2)).tolist() == [0, 0, 9]


def test_nothing_but_the_scores_is_read_back_from_the_device(monkeypatch):
    """A tensor without data fails on anything that would make a GPU wait."""
    copies = []
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: copies.append(tensor.shape))
    UnseenScorer()(torch.empty(9, 480, 832, 3, dtype=torch.uint8, device="meta"))
    assert copies == [(3, 30, 52)]


@pytest.mark.parametrize("size", [(16, 16), (16, 64), (48, 32)])
def test_tiny_black_and_wild_videos_give_finite_scores(size):
    frames = torch.randint(256, (12, *size, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    frames[0], frames[4], frames[5], frames[8] = 0, 255, 0, 128
    scores = scores_of(UnseenScorer(), frames)
    assert scores.isfinite().all() and scores[1].all()


def colour_features(frames, rows, cols):
    return None, torch.nn.functional.normalize(frames[:, 8::16, 8::16].float() - 100, dim=-1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rule", ADMISSIONS)
def test_a_restored_scorer_gives_the_same_bits(rule, seed):
    draw = random.Random(seed)
    settings = NoveltySettings(bool(seed), seed == 1) if rule == "flow" else NoveltySettings()
    make = open_admission(rule, ScorerParts(lambda: dis, lambda: colour_features, settings))
    frames = scene("emerges", "pans", "flickers", seed, size=(64, 96), latent_frames=33)[0]
    blocks = [frames[:1], *frames[1:].split(4)] if seed else [frames[:9], *frames[9:].split(12)]
    bank_frames, scene_at = draw.choice((0.2, 1)), draw.randrange(1, len(blocks))

    unbroken, restored, fired = make(seed, bank_frames), make(seed, bank_frames), 0
    for index, block in enumerate(blocks):
        if seed and index == scene_at:
            unbroken.new_scene()
            restored.new_scene()
        scores = unbroken(block)
        assert torch.equal(scores, restored(block))
        stored, restored = save(restored.state()), make(seed, bank_frames)
        restored.restore(load(stored), block[-1])
        fired += scores.count_nonzero()
    assert fired


@pytest.mark.parametrize("rule", ["flow", "unseen", "dino"])
def test_a_state_of_another_shape_is_found_as_it_is_restored(rule):
    make = open_admission(rule, ScorerParts(lambda: dis, lambda: colour_features, NoveltySettings()))
    frames = scene("emerges", "pans", size=(64, 96), latent_frames=3)[0]
    (scorer := make(0))(frames)
    for name, part in scorer.state().items():
        with pytest.raises(DAMAGE):
            make(0).restore(scorer.state() | {name: part[..., 1:] if part.ndim else -part}, frames[-1])


def test_flow_takes_a_new_scenes_first_latent_frame_as_given():
    frames = scene("enters", "pans", size=(64, 96), latent_frames=21)[0]
    make = open_admission("flow", ScorerParts(lambda: dis, None, NoveltySettings()))
    (scorer := make(0))(frames[:9].flip(1))
    scorer.new_scene()
    assert torch.equal(scorer(frames[9:]), make(0)(frames[12:]))
