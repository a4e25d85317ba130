"""The presets, through the command line, against the outputs of each backbone's own code."""

import pytest
import torch
from safetensors.torch import save_file

from recap_core.cli import main
from recap_core.geometry import frames_in
from recap_core.latents import load_latents, save_latents
from tests import golden_cases as golden


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Laid out as published: the weights under one key, and beside them a copy that must not be used."""
    folder = tmp_path_factory.mktemp("backbones")
    right = {f"model.{key}": weight for key, weight in golden.weights().items()}
    wrong = {key: weight.flip(0) for key, weight in right.items()}
    torch.save({"generator": right, "generator_ema": wrong}, folder / "generator.pt")
    torch.save({"generator": wrong, "generator_ema": right}, folder / "ema.pt")
    torch.save({"generator_lora": golden.lora()}, folder / "lora.pt")
    save_file({"prompt_embeds": golden.embeds()}, folder / "prompt.safetensors")
    save_latents(folder / "first.latent", golden.given("i_causal_forcing_i2v"))
    return folder


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("f_longlive", "--backbone longlive --checkpoint generator.pt --lora lora.pt --positions absolute"),
        ("h_longlive_infinity", "--backbone longlive --checkpoint generator.pt --lora lora.pt"),
        ("a_self_forcing", "--backbone causal-forcing --checkpoint generator.pt"),  # they are sampled alike
        ("i_causal_forcing_framewise", "--backbone causal-forcing-framewise --checkpoint ema.pt"),
        (
            "i_causal_forcing_i2v",
            "--backbone causal-forcing-framewise --checkpoint ema.pt --start-latents first.latent",
        ),
        ("x_causal_forcing_2step", "--backbone causal-forcing-2step --checkpoint ema.pt"),
    ],
)
def test_preset(name, options, files, tmp_path, monkeypatch):
    monkeypatch.chdir(files)
    case, saved = golden.CASES[name], tmp_path / "out.latent"
    command = (
        f"generate {options} --prompt-embeds prompt.safetensors --frames {frames_in(case['latent_frames'])} "
        "--width 80 --height 48 --seed 7 --sink-strength 1 --bank-frames 0 --device cpu"
    )
    assert main([*command.split(), "--save-latents", str(saved)]) == 0
    assert golden.distance(load_latents(saved), golden.expected(name)) < golden.TOLERANCE
