"""Video to video."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from recap_core.cli import main
from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.job import BACKBONES, FlowSpec, ModelSpec, Restyle, ScorerSpec, VideoSpec, build_request, make_video
from recap_core.job.build import shaped_by
from recap_core.job.load import open_encoder
from recap_core.memory.policy import BASELINE
from recap_core.mini.model import load_models, prompt_embeds
from recap_core.notes import notes
from recap_core.presets import MINI, ONE_STEP
from recap_core.request import Prompt
from recap_core.request.inputs import Source, first_step
from recap_core.runs import Run
from recap_core.sampling.noise import noise
from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter
from tests import golden_cases as golden
from tests import small_models
from tests.directing.conftest import film
from tests.numbered_videos import beep, foreign

SPEC = ModelSpec(MINI, scorer=ScorerSpec(flow=FlowSpec("dis")))
PROMPT = "meadow, ball on the left"


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    path = tmp_path_factory.mktemp("footage") / "ball.mp4"
    make_video(PROMPT, path, SPEC, seconds=19 / 16, seed=4)
    return path


def test_the_last_step_alone_denoises_the_source_with_that_steps_noise(models, monkeypatch):
    source, seen, velocity = golden.draw("footage", 16, 3, 6, 8), [], type(models.transformer).velocity

    def watched(model, latents, *others):
        seen.append(latents[0])
        return velocity(model, latents, *others)

    _ = models.fingerprint
    monkeypatch.setattr(type(models.transformer), "velocity", watched)
    generate(models, small_models.request(pictures=21, seed=2, memory=BASELINE, source=Source(source, 0.25)))
    torch.testing.assert_close(seen[0], 0.375 * source + 0.625 * noise(2, 0, 3, source.shape))
    assert len(seen) == 1 + 4 and torch.equal(seen[1], noise(2, 1, 0, source.shape))  # past the source's end


def test_the_miniature_strays_further_with_the_strength_and_ignores_the_source_at_1(footage):
    models, video, reader = load_models(), VideoSpec(MINI, 19 / 16, seed=9), VideoReader(footage)
    prompts, source = [Prompt(prompt_embeds(*PROMPT.split(", ")))], np.stack(list(reader)).astype(float)

    def frames(restyle):
        blocks, request = [], build_request(video, prompts, source=restyle, open_encoder=lambda: open_encoder(SPEC))
        generate(models, request, on_block=blocks.append)
        return torch.cat([block.frames for block in blocks]).numpy()

    made = [frames(Restyle(reader, strength)) for strength in (0.25, 0.5, 1)]
    gaps = [np.abs(each - source).mean() for each in made]
    assert max(gaps[:2]) < 3 and gaps[2] > 2 * max(gaps[:2]) and np.array_equal(made[2], frames(None))


def test_a_continued_run_follows_the_same_source(models, tmp_path):
    request = small_models.request(source=Source(golden.draw("footage", 16, 9, 6, 8), 0.5))
    rest = film(models, replace(request, pictures=9), tmp_path / "again")[2].resume(pictures=45)
    assert torch.equal(generate(models, rest).latents, generate(models, request).latents)


def test_a_continued_run_says_where_its_source_ends_and_leaves_it_at_strength_1(models, tmp_path):
    request = small_models.request(pictures=9, width=32, height=32, source=Source(golden.draw("f", 16, 6, 4, 4), 0.5))
    run = film(models, request, tmp_path / "a")[2]
    assert "The source ends at 0:01.31, and the rest is made without it." in notes(run.resume(pictures=45))
    assert build_request(run.video, (), run, source=Restyle([], 1)).source is None


def test_only_a_strength_of_1_ignores_the_source():
    assert [first_step(strength, 4) for strength in (0, 0.25, 0.5, 0.75, 0.95, 1)] == [3, 3, 2, 1, 1, 0]
    assert [first_step(strength, 2) for strength in (0.25, Restyle.strength, 1)] == [1, 1, 0]
    with pytest.raises(RecapError, match="in one step, so it cannot follow a source"):
        build_request(VideoSpec(ONE_STEP), [Prompt(golden.embeds())], source=Restyle([]))


def test_the_command_keeps_the_strength_of_a_run_whose_source_is_given_again(recap, files, footage):
    prompt, source = ("--prompt-embeds", files / "prompt.0.safetensors"), ("--source", footage, "--frames", 9)
    assert recap(*prompt, *source, "--strength", 0.25, "--save-run", "a.run") is None
    assert recap("--continue", "a.run", *source, "--save-run", "b.run") is None
    assert Run.load(Path("b.run")).source.strength == 0.25


def test_the_command_takes_the_sources_length_size_and_sound(footage, tmp_path):
    source, result = tmp_path / "source.mp4", tmp_path / "out.mp4"
    frames = np.stack(list(VideoReader(footage, 32)))[:, :46, :66]
    foreign(source, frames, fps=32, sound="aac")
    words = ["generate", "--backbone=mini", f"--prompt={PROMPT}", "--flow=dis", f"--source={source}"]
    assert main([*words, "--strength=0.5", f"--output={result}"]) == 0
    made = VideoReader(result)
    assert (made.width, made.height, made.fps, made.frame_count) == (64, 48, 16, 19)
    assert beep(result) == pytest.approx(beep(source), abs=0.005)


def test_a_large_source_is_made_at_the_size_that_the_backbone_knows(tmp_path):
    with VideoWriter(tmp_path / "tall.mp4", 1080, 1920) as writer:
        writer.write(np.zeros((2, 1920, 1080, 3), np.uint8))
    video = shaped_by(VideoSpec(BACKBONES["self-forcing"]), None, VideoReader(tmp_path / "tall.mp4"))
    assert (video.size, video.frames) == ((480, 848), 2)
