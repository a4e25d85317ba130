"""The rollout against its authors' code, and with all that directs a video."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from recap_core.generate import generate
from recap_core.geometry import frames_in
from recap_core.job.build import Reference, Restyle, build_request
from recap_core.journal import Journal
from recap_core.memory import MemorySettings
from recap_core.memory.policy import BASELINE
from recap_core.notes import notes
from recap_core.presets import LONGLIVE_2, SELF_FORCING
from recap_core.request import Models, Prompt, Request, Tuning
from recap_core.rollout import rollout
from recap_core.runs import Run
from recap_core.runs.keys import block_keys
from recap_core.spec.video import VideoSpec
from recap_core.timeline import encode_timeline, parse_timeline
from recap_core.video.reader import VideoReader
from recap_core.visual.painter import BankPainter
from tests import golden_cases as golden
from tests.longlive2 import cases

SHOTS, IMAGE = "l_longlive2_shots", "m_longlive2_i2v"
WORDS = "The scene transitions. "


@pytest.mark.parametrize(("name", "in_ram"), [*((name, False) for name in cases.CASES), (SHOTS, True)])
def test_case(name, in_ram):
    models = Models(golden.transformer(shape=cases.SHAPE))
    result = generate(models, cases.request(name), tuning=Tuning(cache_in_ram=in_ram))
    assert golden.distance(result.latents, cases.expected(name)) < golden.TOLERANCE


def test_a_scene_is_encoded_with_and_without_the_words_it_was_trained_on():
    cues, texts = parse_timeline(f"a\n2s scene: b\n5s cut: c\n6s scene: {WORDS}d"), []
    prompts = encode_timeline(cues, lambda asked: texts.extend(asked) or asked, LONGLIVE_2.shot_words)
    assert texts == ["a", "b", f"{WORDS}b", "c", "d", f"{WORDS}d"]
    request = Request(prompts, 200, backbone=LONGLIVE_2)
    read = {block: prompt.embeds for block, prompt in request.prompts_as_read.items()}
    assert read == {0: "a", 2: f"{WORDS}b", 3: "b", 4: "c", 5: f"{WORDS}d", 6: "d"}
    others = replace(request, backbone=SELF_FORCING).prompts_as_read
    assert [prompt.embeds for prompt in others.values()] == ["a", "b", "c", "d"]


def test_a_scene_without_those_words_is_noted_and_so_is_another_backbones_size():
    prompts = encode_timeline(parse_timeline("a\n2s scene: b"), list)
    size, _, words = notes(Request(prompts, 200, 832, 480, backbone=LONGLIVE_2))
    assert "trained at 1280x704" in size and WORDS.strip() in words


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """With RECAP, from an image, and with a scene that opens in the third of four blocks."""
    prompts = Prompt(golden.embeds()), Prompt(golden.embeds("b"), 2.5, scene=True, announced=golden.embeds("c"))
    request = cases.request(IMAGE, prompts=prompts, pictures=frames_in(32), memory=MemorySettings())
    models, folder, blocks = cases.small_models(), tmp_path_factory.mktemp("film"), []
    with Journal(folder / "film", keep=True) as journal:
        result = generate(models, request, folder / "film.mp4", journal=journal, on_block=blocks.append)
    return models, request, result, Run.load(journal.folder), torch.cat([block.frames for block in blocks]), folder


def test_the_video_has_its_rate_and_the_bank_its_32_pixel_patches(film):
    _, _, result, run, frames, folder = film
    video = VideoReader(folder / "film.mp4")
    assert (video.fps, video.frame_count, video.width, video.height) == (24, 125, 96, 64)
    assert result.trace.scores.shape == (32, 2, 3) and len(result.trace.held(3)) == 6

    painter = BankPainter(result.trace)
    marked = torch.from_numpy(np.stack([painter.paint(frame) for frame in frames.numpy()]))
    shown = torch.from_numpy(painter.mosaic()).unflatten(0, (2, 16)).unflatten(2, (3, 16)).transpose(1, 2).flatten(0, 1)
    tiles = {patch: tile for block in run.kept for patch, tile in block.read().tiles.items()}
    for place, (latent, row, col) in enumerate(sorted(result.trace.held(3).tolist())):
        where = (4 * latent, slice(32 * row, 32 * row + 32), slice(32 * col, 32 * col + 32))
        halved = frames[where].float().reshape(16, 2, 16, 2, 3).mean(dim=(1, 3))
        assert (tiles[6 * latent + 3 * row + col] - halved).abs().max() <= 0.5
        assert (shown[place] - halved).abs().max() <= 0.5
        assert marked[where][2:-2, 2:-2].equal(frames[where][2:-2, 2:-2])
        assert (marked[where][[0, 1, -2, -1]] == torch.tensor([64, 255, 160])).all()


@pytest.mark.parametrize("off", [{"sink_strength": 1}, {"bank_frames": 0}])
def test_each_half_of_recap_acts(film, off):
    models, request, result, *_ = film
    scores = None if "bank_frames" in off else result.trace.scores
    latents = generate(
        Models(models.transformer), replace(request, memory=MemorySettings(**off), scores=scores)
    ).latents
    assert latents[:, :8].equal(result.latents[:, :8])
    assert golden.distance(latents[:, 24:], result.latents[:, 24:]) > 1e-3


@pytest.mark.parametrize("blocks", [0, 3])
def test_a_stored_run_goes_on_as_it_would_have(film, blocks):
    models, _, result, run, *_ = film
    assert generate(models, replace(run, kept=run.kept[:blocks]).resume()).latents.equal(result.latents)


def test_reuse_ends_where_the_image_or_the_announced_text_differs(film):
    models, request, *_ = film
    opening, scene = request.prompts

    def shared(**changes):
        old, new = (block_keys("", models, one, Tuning()) for one in (request, replace(request, **changes)))
        return sum(a == b for a, b in zip(old, new, strict=True))

    assert shared() == 4
    assert shared(given=request.given + 1) == shared(given=None) == 0
    assert shared(prompts=(opening, replace(scene, announced=golden.embeds("d")))) == 2


def test_an_image_is_one_latent_frame_and_a_clip_is_whole_blocks(film):
    frames, video, prompts = film[4].numpy(), VideoSpec(LONGLIVE_2, 2, 96, 64), [Prompt(golden.embeds())]
    image, clip = (build_request(video, prompts, list(frames[:n]), open_encoder=cases.open_encoder) for n in (1, 40))
    assert image.held.shape == (48, 1, 4, 6) and image.given_latent_frames == 0
    assert clip.held is None and clip.given_latent_frames == 8


def test_a_pin_takes_whole_patches_and_acts(film):
    image = np.zeros((64, 96, 4), np.uint8)
    image[32:, 64:] = 255
    video, prompts = VideoSpec(LONGLIVE_2, 1, 96, 64), [Prompt(golden.embeds())]
    request = build_request(video, prompts, pins=[Reference(image)], open_encoder=cases.open_encoder)
    assert request.pins[0].patches.tolist() == [7 * 6 + 5] and (request.pins[0].tiles == 255).all()
    pinned, plain = (next(rollout(film[0], one)).latents for one in (request, replace(request, pins=())))
    assert golden.distance(pinned, plain) > 1e-3


def test_video_to_video_begins_at_the_chosen_level():
    """With a model that predicts no noise, the result is its first input."""
    weights = golden.weights(cases.SHAPE)
    silent = weights | {key: 0 * weight for key, weight in weights.items() if key.startswith("head.head.")}
    frames = list(np.random.default_rng(0).integers(0, 256, (29, 32, 32, 3), dtype=np.uint8))
    video = VideoSpec(LONGLIVE_2, 1, 32, 32, memory=BASELINE)
    request = build_request(
        video, [Prompt(golden.embeds())], source=Restyle(frames, 0.25), open_encoder=cases.open_encoder
    )
    made = generate(Models(golden.build_transformer(silent, golden.CPU, torch.float32)), request).latents
    noise = torch.from_numpy(np.random.default_rng([0, 0, 3]).standard_normal(made.shape, dtype=np.float32))
    assert golden.distance(made, 0.37531263 * request.source.latents + 0.62468737 * noise) < 1e-6
