"""The miniature backbone: the judge, the VAE, and the memory's effect from end to end."""

import itertools
from dataclasses import replace

import pytest
import torch

from recap_core import mini
from recap_core.cli import main
from recap_core.files import read_tensors
from recap_core.generate import generate
from recap_core.memory.policy import BASELINE, MemorySettings
from recap_core.mini import world
from recap_core.mini.judge import Look, Sightings
from recap_core.mini.model import load_models
from recap_core.mini.story import Story
from recap_core.novelty.history import RandomScorer
from recap_core.vae.carry import Carry
from recap_core.vae.stream import DecoderStream
from recap_core.vae.wan import WanEncoder, build_wan_half
from recap_core.video.reader import VideoReader

CPU = torch.device("cpu")
SEEDS = range(100, 108)
SHORT = (1, 1, 2, 1)  # blocks; the gap is one whole window


@pytest.fixture(scope="module")
def models():
    return load_models()


def drawn(times, scene=0, ring=0, centre=0, size=1.0, side=world.SKETCH):
    colours = world.ball_colours(torch.tensor(ring), torch.tensor(centre))
    return world.paint(world.scenery(world.SCENE_COLOURS[scene], side), world.orbit(times), colours, torch.tensor(size))


def as_bytes(images):
    return (255 * images.clamp(0, 1)).round().byte().movedim(1, -1)


def verdicts(models, memory):
    """Judged from latents. Without a bank, nothing is decoded."""
    models = models if memory.bank_frames else replace(models, decoder=None)
    for seed in SEEDS:
        story = Story.for_seed(seed, blocks=SHORT)
        yield story.judge(Sightings.in_latents(generate(models, story.request(seed, memory)).latents))


def test_the_ball_returns_alike_with_the_bank(models):
    found = list(verdicts(models, MemorySettings()))
    assert sum(verdict.alike for verdict in found) >= 7
    assert all(verdict.present and verdict.gone for verdict in found)
    assert len({verdict.first for verdict in found}) >= 4


def test_without_the_bank_it_returns_in_other_colours(models):
    found = list(verdicts(models, BASELINE))
    assert sum(verdict.alike for verdict in found) <= 3
    assert all(verdict.present and verdict.gone for verdict in found)


def test_a_bank_of_the_wrong_patches_does_not_help(models):
    class SceneryOnly(RandomScorer):
        def __call__(self, frames):
            balls = Sightings.in_frames(frames[-9:]).areas > 0
            return (~balls).float()[:, None, None].expand(-1, 8, 8)

    found = list(verdicts(replace(models, scorer=SceneryOnly), MemorySettings()))
    assert sum(verdict.alike for verdict in found) <= 3


def test_the_judge_names_every_drawn_ball_in_every_scene():
    for scene, ring, centre in itertools.product(range(3), range(6), range(2)):
        look = Look(world.RINGS[ring], world.CENTRES[centre])
        assert Sightings.in_latents(world.to_latents(drawn(torch.arange(18), scene, ring, centre))).look == look
        assert Sightings.in_frames(as_bytes(drawn(torch.arange(5) / 4, scene, ring, centre, side=128))).look == look


@pytest.mark.parametrize(("size", "present", "absent"), [(0, 0, 1), (0.5, 0, 0), (1, 1, 0), (1.3, 0, 0)])
def test_only_a_whole_ball_is_present_and_only_no_ball_is_absent(size, present, absent):
    for scene in range(3):
        seen = Sightings.in_latents(world.to_latents(drawn(torch.arange(3), scene, size=size)))
        assert (seen.present, seen.absent, seen.look is not None) == (present, absent, present)


def test_one_missing_latent_frame_or_one_stray_ball_spoils_the_verdict():
    story = Story(blocks=(1, 1, 1, 1))

    def judged(sizes, rings=(0,) * 12):
        sketches = torch.cat([drawn(torch.zeros(1), ring=r, size=s) for s, r in zip(sizes, rings, strict=True)])
        verdict = story.judge(Sightings.in_latents(world.to_latents(sketches)))
        return verdict.alike, verdict.present, verdict.gone

    told = [0, 0, 0, 1, 1, 1] * 2
    assert judged(told) == (True, True, True)
    assert judged(told, [0] * 9 + [1] * 3) == (False, True, True)
    assert judged([*told[:10], 0, 1]) == (False, False, True)
    assert judged([*told[:7], 1, *told[8:]]) == (True, True, False)


def test_the_vae_takes_drawn_frames_to_their_latents_and_back(models, no_grad):
    weights, carry = read_tensors(mini.VAE), Carry()
    frames = as_bytes(drawn(2 + torch.arange(9) / 4, scene=1, ring=4, centre=1, side=128))
    encoder = build_wan_half(WanEncoder, weights, CPU, torch.float32, mini.VAE.name)
    latents = torch.cat([encoder(part[None] / 127.5 - 1, carry)[0] for part in frames.split([1, 4, 4])], dim=1)
    expected = world.to_latents(drawn(2 + torch.arange(3), scene=1, ring=4, centre=1))
    assert (latents - expected).square().mean().sqrt() < 0.15

    decoded = DecoderStream(models.decoder)(latents).float()
    assert (decoded - frames).square().mean().sqrt() < 10


def test_the_weights_are_small():
    assert sum(path.stat().st_size for path in (mini.CHECKPOINT, mini.VAE, mini.PROMPTS)) <= 8_000_000


def test_generate_takes_the_miniatures_own_prompts(tmp_path):
    video = tmp_path / "ball.mp4"
    prompt = ["--prompt", "night, ball on the left", "--flow", "dis", "--device", "cpu"]
    assert main(["generate", "--backbone", "mini", *prompt, "--frames", "9", "--output", str(video)]) == 0
    assert Sightings.in_frames(torch.stack([torch.from_numpy(p) for p in VideoReader(video)])).present


def test_the_demo_films_the_difference(tmp_path, capsys):
    assert main(["demo", "--output", str(tmp_path / "my démo")]) == 0
    without, with_recap = (line for line in capsys.readouterr().out.splitlines() if line.startswith("Seed"))
    assert ": not alike" in without and ": alike" in with_recap

    video = torch.stack([torch.from_numpy(p[32:288:2, ::2].copy()) for p in VideoReader(tmp_path / "my démo/demo.mp4")])
    assert len(video) >= 200 and (tmp_path / "my démo/demo.png").is_file()
    left, middle = (Story().judge(Sightings.in_frames(video[:, :, x : x + 128])) for x in (4, 136))
    assert left.present and not left.alike and middle.alike
    assert f"{left.first}, then {left.second}" in without


@pytest.mark.parametrize(
    ("options", "cause"), [(["--seeds", "0"], "--seeds must"), (["--seed", "-1"], "--seed must"), ([], "--overwrite")]
)
def test_the_demo_refuses_before_it_starts(tmp_path, capsys, options, cause):
    (tmp_path / "demo.mp4").write_text("mine")
    assert main(["demo", "--output", str(tmp_path), *options]) == 2
    out, error = capsys.readouterr()
    assert cause in error and not out and (tmp_path / "demo.mp4").read_text() == "mine"
