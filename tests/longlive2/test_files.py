"""The command line, on files that are laid out as published."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from recap_core.cli import main
from recap_core.latents import load_latents, save_latents
from recap_core.model.text import encode_prompts
from recap_core.request import Prompt
from recap_core.runs import Run
from recap_core.video.writer import VideoWriter
from tests import golden_cases as golden
from tests.longlive2 import cases
from tests.small_models import vae_weights
from tests.small_text import save_text_encoder

GENERATE = "generate --backbone longlive-2 --checkpoint model_bf16.pt --width 96 --height 64 --seed 7 --device cpu"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, weights = tmp_path_factory.mktemp("longlive2"), golden.weights(cases.SHAPE)
    torch.save(cases.published(), folder / "model_bf16.pt")
    save_file(golden.weights(), folder / "wan21.safetensors")
    save_file(cases.vae_weights(), folder / "wan2.2_vae.safetensors")
    save_file(vae_weights(), folder / "wan_2.1_vae.safetensors")
    save_file({"prompt_embeds": golden.embeds()}, folder / "prompt.safetensors")
    save_latents(folder / "first.latent", cases.given("m_longlive2_i2v"))
    save_latents(folder / "wan21.latent", torch.zeros(16, 8, 4, 6))

    packed = torch.zeros(256, 128, dtype=torch.uint8)
    torch.save({"generator": {"model.blocks.0.self_attn.q.quantized_weight_values": packed}}, folder / "a.pt")
    torch.save({"checkpoint_format": "longlive_generator_te_nvfp4"} | cases.published(), folder / "b.pt")
    torch.save({"generator": Prompt(packed)}, folder / "model_te.pt")
    save_file(weights | {"blocks.0.self_attn.q.weight_scale_2": torch.ones(())}, folder / "c.safetensors")
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize(
    ("name", "options"),
    [("k_longlive2", "--frames 221"), ("m_longlive2_i2v", "--frames 189 --start-latents first.latent")],
)
def test_case(name, options, tmp_path):
    command = f"{GENERATE} {options} --prompt-embeds prompt.safetensors --sink-strength 1 --bank-frames 0"
    assert main([*command.split(), "--save-latents", str(tmp_path / "out.latent")]) == 0
    assert golden.distance(load_latents(tmp_path / "out.latent"), cases.expected(name)) < golden.TOLERANCE


def test_a_timelines_scene_is_announced(tmp_path):
    save_text_encoder(tmp_path / "text")
    (tmp_path / "film.txt").write_text("a fox\n1s scene: a stream")
    command = f"{GENERATE} --seconds 2 --vae wan2.2_vae.safetensors --flow dis".split()
    paths = {"--timeline": "film.txt", "--text-encoder": "text", "--save-run": "film.run", "--output": "film.mp4"}
    assert main([*command, *(f"{flag}={tmp_path / name}" for flag, name in paths.items())]) == 0
    scene = Run.load(tmp_path / "film.run").prompts[1]
    texts = encode_prompts(
        ["a stream", "The scene transitions. a stream"], str(tmp_path / "text"), golden.CPU, torch.float32
    )
    for found, expected in zip((scene.embeds, scene.announced), texts, strict=True):
        assert golden.distance(found.flatten(), expected.flatten()[: found.numel()]) < 1e-5


def test_a_start_clip_is_read_at_24_frames_a_second(tmp_path, capsys):
    with VideoWriter(tmp_path / "clip.mp4", 32, 32, 16) as writer:
        writer.write(np.zeros((32, 32, 32, 3), np.uint8))
    command = f"{GENERATE} --prompt-embeds prompt.safetensors --seconds 1 --output {tmp_path / 'a.mp4'}"
    assert main([*command.split(), "--start", str(tmp_path / "clip.mp4")]) == 2
    assert "The start lasts 2 s" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vae wan_2.1_vae.safetensors", "is for Wan 2.1, and longlive-2 is not. Use wan2.2_vae.safetensors."),
        ("--backbone self-forcing", "is for Wan 2.2, and self-forcing is not. Use wan_2.1_vae.safetensors."),
        ("--checkpoint wan21.safetensors", "has 16 latent channels, and longlive-2 has 48. Use model_bf16.pt"),
        ("--backbone self-forcing --vae wan_2.1_vae.safetensors", "its own backbone, such as longlive-2"),
        ("--start-latents wan21.latent", "not those of a longlive-2 video"),
        ("--width 1280 --height 720", "multiples of 32; 1280x720 is not. Use 1280x704."),
        *((f"--checkpoint {name}", "NVFP4 weights in a layout") for name in ("a.pt", "b.pt", "model_te.pt")),
        ("--checkpoint c.safetensors", "NVFP4 weights, which only ComfyUI's Load Diffusion Model runs"),
    ],
)
def test_refusal(options, message, tmp_path, capsys):
    command = f"{GENERATE} --prompt-embeds prompt.safetensors --flow dis --vae wan2.2_vae.safetensors {options}"
    assert main([*command.split(), "--output", str(tmp_path / "out.mp4")]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
