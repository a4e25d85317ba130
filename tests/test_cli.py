"""`recap generate` and `recap novelty`, as scripts call them."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from recap_core.cli import main
from recap_core.hub import HubFile
from recap_core.job import load
from recap_core.runs import Run
from recap_core.sampling import noise
from recap_core.trace import Trace
from recap_core.vae.scale import MEAN, STD
from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter
from tests import golden_cases as golden
from tests.scenes import film
from tests.small_models import vae_weights

OFF = "--sink-strength 1 --bank-frames 0"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my models 模型")
    torch.save({"generator_ema": {f"model.{k}": v for k, v in golden.weights().items()}}, folder / "model.pt")
    torch.save(vae_weights(), folder / "Wan2.1_VAE.pth")
    save_file({"prompt_embeds": golden.embeds()}, folder / "prompt.safetensors")
    return folder


@pytest.fixture
def command(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    common = ["generate", "--width=80", "--height=48", "--seed=7", "--device=cpu", "--flow=dis"]
    common += [f"--checkpoint={files / 'model.pt'}", f"--prompt-embeds={files / 'prompt.safetensors'}"]
    return lambda flags: [*common, *(flag.format(files=files) for flag in flags.split())]


@pytest.mark.parametrize(
    ("case", "flags"),
    [
        ("a_self_forcing", f"--frames 81 --window 21 --positions absolute {OFF}"),
        ("b_self_forcing_rolling", f"--frames 117 {OFF}"),
        ("c_infinite_forcing", f"--frames 117 --backbone infinite-forcing {OFF}"),
        ("d_reinforced_sink", "--seconds 7.3 --bank-frames 0"),
    ],
)
def test_golden_case_with_neither_vae_nor_flow(command, tmp_path, case, flags):
    assert main(command(f"{flags} --vae absent --flow raft --flow-weights absent --save-latents out.latent")) == 0
    stored = load_file(tmp_path / "out.latent")
    mean, std = torch.tensor([MEAN, STD])[..., None, None, None]
    assert golden.distance((stored["latent_tensor"][0] - mean) / std, golden.expected(case)) < golden.TOLERANCE
    assert "latent_format_version_0" in stored
    assert [path.name for path in tmp_path.iterdir()] == ["out.latent"]


def test_a_video_and_its_trace(command, tmp_path):
    flags = "--frames 20 --vae {files}/Wan2.1_VAE.pth"
    assert main(command(f"{flags} --save-trace bank.safetensors")) == main(command(flags)) == 0
    first, second = (np.stack(list(VideoReader(tmp_path / name))) for name in ("recap.mp4", "recap-2.mp4"))
    assert first.shape == (20, 48, 80, 3) and np.array_equal(first, second)
    assert len(Trace.load(tmp_path / "bank.safetensors").held(1)) == 15


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--width 833", "multiples of 16"),
        ("--seconds 3153600000", "between 0.0625 and 3600"),
        ("--seconds nan", "not nan"),
        ("--seconds 1 --frames 9", "not allowed with"),
        ("--backbone sora", "invalid choice"),
        ("--device warp", "'warp' is not available"),
        ("--device meta", "'meta' is not available"),
        ("--save-latents .", "is a folder"),
        ("--output new/folder/out.mp4 --vae ~nobody-at-all.pth", "no file at ~nobody"),
        ("--output taken.mp4", "taken.mp4 exists"),
        ("--output out.gif", "must end in .mp4"),
        ("--output taken.mp4/out.mp4", "Cannot write"),
        ("--vae {files}/model.pt", "model.pt is not a Wan 2.1 VAE"),
        ("--vae absent.pth", "no file at absent.pth"),
        (f"{OFF} --save-latents out.latent --prompt-embeds {{files}}/model.pt", "no tensor named prompt_embeds"),
        (f"{OFF} --save-latents out.latent --free-memory 0", "GB is free"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(command, tmp_path, capsys, flags, message):
    (tmp_path / "taken.mp4").write_bytes(b"precious")
    assert main(command(flags)) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"taken.mp4": b"precious"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("generate --prompt=x --checkpoint=absent.pt", "no file at absent.pt"),
        ("generate --prompt=x --checkpoint={vae}", "is a VAE"),
        ("generate --prompt=x --vae={model}", "not a Wan 2.1 VAE"),
        ("generate --prompt=x --lora=prompts.txt", "cannot be read"),
        ("generate --prompt=x --checkpoint={model} --lora={vae}", "LoRA"),
        ("generate --prompt=x --text-encoder={model}", "takes a folder"),
        ("generate --prompt=x --text-encoder=./absent", "takes a folder"),
        ("generate --prompt-embeds=clip.safetensors", "Use the UMT5-XXL"),
        ("generate --prompt=x --flow=dis --checkpoint={model} --vae={vae} --free-memory=0", "GB is free"),
        ("check --checkpoint={vae}", "is a VAE"),
        ("check --flow-weights={vae}", "not a complete RAFT"),
        ("sweep prompts.txt --output=out --backbone=self-forcing --checkpoint={vae}", "is a VAE"),
        ("novelty v.mp4 --save-scores=v.mp4 --overwrite", "is an input"),
    ],
)
def test_bad_input_is_named_before_any_download_or_text_encoder(files, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    for owner, name in ((HubFile, "fetch"), (load, "fetch_raft"), (load, "encode_prompts")):
        monkeypatch.setattr(owner, name, lambda *_, name=name: pytest.fail(f"{name} began"))
    (tmp_path / "prompts.txt").write_text("A fox")
    save_file({"prompt_embeds": torch.ones(77, 768)}, "clip.safetensors")
    with VideoWriter(tmp_path / "v.mp4", 16, 16) as writer:
        writer.write(np.zeros((1, 16, 16, 3), np.uint8))
    assert main([flag.format(model=files / "model.pt", vae=files / "Wan2.1_VAE.pth") for flag in flags.split()]) == 2
    assert message in "".join(capsys.readouterr())


def test_when_ram_runs_out_midway_the_finished_part_is_kept(command, tmp_path, monkeypatch, capsys, caplog):
    draw = noise.noise
    monkeypatch.setattr(noise, "noise", lambda *at: draw(*at) if at[1] < 1 else torch.empty(2**60, dtype=torch.int8))
    assert main(command(f"{OFF} --frames 21 --save-latents out.latent")) == 2
    assert capsys.readouterr().err.startswith("recap: Out of memory. Lower the size")
    assert "0.6 s of 1.3 s are safe in out.run" in caplog.text and Run.load(tmp_path / "out.run").latent_frames == 3


@pytest.mark.parametrize(("frames", "latent_frames"), [(1, 1), (4, 1), (9, 3), (12, 3), (18, 5)])
def test_novelty_scores_whole_patches_of_whole_latent_frames(tmp_path, frames, latent_frames):
    clip, new = film(frames, subject_at=-96, speed=5)
    with VideoWriter(tmp_path / "v.mp4", 380, 250) as writer:
        writer.write(np.stack(clip)[:, :250, :380])
    assert main(["novelty", str(tmp_path / "v.mp4"), "--flow=dis", f"--save-scores={tmp_path / 's'}"]) == 0
    scores = load_file(tmp_path / "s")["scores"]
    assert scores.shape == (latent_frames, 16, 24)
    assert (scores[new] > 0).sum() >= 0.9 * new.sum() and not scores[0].any()


def test_torch_is_imported_only_where_ctrl_c_is_caught():
    script = "import sys, recap_core.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_module_runs_as_a_program():
    done = subprocess.run([sys.executable, "-m", "recap_core", "paint"], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "generate" in done.stderr
