import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from recap_core.cli import main
from recap_core.generate import generate
from recap_core.journal import Journal
from recap_core.runs import Run
from recap_core.start import build_encoder
from tests import golden_cases as golden
from tests import small_models


def film(models, request, stem):
    """The result, the frames and the stored run."""
    blocks = []
    with Journal(stem, keep=True) as journal:
        result = generate(models, request, journal=journal, on_block=blocks.append)
    return result, models.decoder and torch.cat([block.frames for block in blocks]), Run.load(journal.folder)


def kill_after(blocks, arguments):
    """Run `recap` as a process and kill it once its journal holds that many blocks. Gives what it had said."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "recap_core", *arguments]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(Path().glob(f"*.run/block-{blocks - 1:05}.safetensors")):
            time.sleep(0.005)
        process.kill()
        return process.stderr.read()


@pytest.fixture(scope="session")
def models():
    return small_models.models()


@pytest.fixture(scope="session")
def encoder():
    return build_encoder(small_models.vae_weights(), golden.CPU, torch.float32)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """The small models and two prompts, as the command line takes them."""
    folder = tmp_path_factory.mktemp("models")
    save_file(golden.weights(small_models.SLIM), folder / "slim.safetensors")
    save_file(small_models.vae_weights(), folder / "vae.safetensors")
    for key in ("prompt.0", "prompt.1"):
        save_file({"prompt_embeds": golden.embeds(key)}, folder / f"{key}.safetensors")
    return folder


@pytest.fixture
def command(files):
    return [
        *("generate", "--checkpoint", str(files / "slim.safetensors"), "--vae", str(files / "vae.safetensors")),
        *("--flow", "dis", "--device", "cpu", "--width", "64", "--height", "48"),
    ]


@pytest.fixture
def recap(command, tmp_path, monkeypatch, capsys):
    """Runs `recap generate` in an empty folder. Gives its complaint, or None if it succeeded."""
    monkeypatch.chdir(tmp_path)

    def run(*options):
        capsys.readouterr()
        status = main([*command, *map(str, options)])
        assert status in (0, 2)
        return capsys.readouterr().err if status else None

    return run
