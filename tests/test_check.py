"""`recap check` passes a model that makes video, and fails one that makes noise."""

from pathlib import Path

from safetensors.torch import save_file

from recap_core.cli import main
from tests import golden_cases as golden
from tests.small_models import vae_weights


def check(folder, *flags):
    status = main(["check", "--backbone=mini", "--flow=dis", "--seconds=1.3", f"--output={folder}", *flags])
    return status, (folder / "report.txt").read_text()


def test_the_miniature_passes(tmp_path):
    status, report = check(tmp_path)
    assert status == 0 and "FAILED" not in report
    assert "21 of 21 frames" in report and "torch 2." in report


def test_noise_fails(tmp_path):
    save_file(golden.weights(), tmp_path / "random.safetensors")
    save_file(vae_weights(), tmp_path / "vae.safetensors")
    status, report = check(tmp_path, f"--checkpoint={tmp_path}/random.safetensors", f"--vae={tmp_path}/vae.safetensors")
    assert status == 2 and "FAILED Neighbouring pixels" in report


def test_a_fault_is_reported_without_the_users_name(tmp_path):
    status, report = check(tmp_path, "--checkpoint=~/absent.pt")
    assert status == 2 and f"FAILED There is no file at {Path('~/absent.pt')}" in report
