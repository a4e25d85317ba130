"""Cancels, errors, full disks and kills."""

import time

import numpy as np
import pytest
import torch

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.latents import load_latents
from recap_core.runs import Run
from recap_core.video.reader import VideoReader
from tests import golden_cases as golden
from tests import small_models
from tests.directing.conftest import kill_after


@pytest.fixture(scope="module")
def whole(models, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "whole.mp4"
    result = generate(models, small_models.request(), path)
    assert list(path.parent.iterdir()) == [path]
    return result.latents, path


def after_block(index, action):
    return lambda block: action() if block.index == index else None


def raising(error):
    def action():
        raise error

    return action


def check_recovery(models, whole, folder, blocks):
    run, frames = Run.load(folder / "v.run"), list(VideoReader(folder / "v.partial.mp4"))
    assert run.latent_frames == 3 * blocks
    generate(models, run.resume(), folder / "v.mp4")
    assert (folder / "v.mp4").read_bytes() == whole[1].read_bytes()
    assert sorted(path.name for path in folder.iterdir()) == ["v.mp4", "v.partial.mp4", "v.run"]
    assert np.array_equal(frames, list(VideoReader(whole[1]))[: len(frames)])
    return len(frames)


@pytest.mark.parametrize("error", [KeyboardInterrupt, torch.OutOfMemoryError, RecapError])
def test_after_a_cancel_or_an_error(models, whole, tmp_path, caplog, error):
    with pytest.raises(error) as raised:
        generate(models, small_models.request(), tmp_path / "v.mp4", on_block=after_block(2, raising(error("No"))))
    said = f"2.1 s of 2.8 s are safe in {tmp_path / 'v.run'}, and {tmp_path / 'v.partial.mp4'} plays"
    assert said in caplog.text + str(raised.value)
    assert check_recovery(models, whole, tmp_path, blocks=3) == 33


def test_after_the_disk_has_filled(models, whole, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill():
        while not (tmp_path / "v.run/block-00001.safetensors").exists():  # a thread is writing it
            time.sleep(0.01)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))  # writes stop short, then fail

    with pytest.raises(RecapError, match=r"File too large.*1.3 s of 2.8 s are safe in"):
        try:
            generate(models, small_models.request(), tmp_path / "v.mp4", on_block=after_block(1, fill))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert check_recovery(models, whole, tmp_path, blocks=2) > 0


def test_after_a_kill(models, command, recap, files, tmp_path):
    arguments = [*command, "--prompt-embeds", str(files / "prompt.0.safetensors"), "--seed", "2", "--output", "v.mp4"]
    said = kill_after(5, arguments)
    assert "the finished part is in v.run" in said and not (tmp_path / "v.mp4").exists()
    latent_frames = Run.load(tmp_path / "v.run").latent_frames
    assert latent_frames >= 15 and len(list(VideoReader(tmp_path / "v.partial.mp4"))) >= 32

    frames = 4 * latent_frames + 21
    assert not recap("--continue", "v.run", "--frames", frames, "--output", "v.mp4", "--save-latents", "v.latent")
    unbroken = generate(models, small_models.request(pictures=frames, seed=2)).latents
    assert golden.distance(load_latents(tmp_path / "v.latent"), unbroken) < 1e-5  # the file is in the VAE's scale


def test_a_start_survives_a_stop_inside_it(models, whole, tmp_path):
    request = small_models.request(given=whole[0][:, :9], seed=1)
    with pytest.raises(KeyboardInterrupt):
        generate(models, request, tmp_path / "v.mp4", on_block=after_block(0, raising(KeyboardInterrupt)))
    assert torch.equal(
        generate(models, Run.load(tmp_path / "v.run").resume()).latents, generate(models, request).latents
    )


def test_a_run_that_made_nothing_leaves_nothing(models, tmp_path):
    with pytest.raises(RecapError, match=r"^No$"):
        generate(models, small_models.request(), tmp_path / "v.mp4", on_stage=lambda _: raising(RecapError("No"))())
    assert not list(tmp_path.iterdir())


def test_no_file_is_replaced_unasked(models, tmp_path):
    path, request = tmp_path / "v.mp4", small_models.request(pictures=9)
    (tmp_path / "v.partial.mp4").write_text("older")
    with pytest.raises(RecapError, match=r"v\.mp4 exists.*0.6 s of 0.6 s are safe in .*v-2\.run"):
        generate(models, request, path, on_block=lambda block: path.write_text("made meanwhile"))
    with pytest.raises(RecapError, match=r"v\.mp4 exists"):
        generate(models, request, path, on_stage=pytest.fail)
    assert (path.read_text(), (tmp_path / "v.partial.mp4").read_text()) == ("made meanwhile", "older")
    generate(models, request, path, overwrite=True)
    assert len(list(VideoReader(path))) == 9


def test_no_result_is_put_where_the_journal_would_delete_it(recap, files, tmp_path):
    options = ("--prompt-embeds", files / "prompt.0.safetensors", "--frames", 9, "--overwrite")
    assert "would be deleted" in recap(*options, "--output", "a.mp4", "--save-latents", "a.run/a.latent")
    assert "would be deleted" in recap(*options, "--output", "a.partial.mp4", "--save-run", "a.run")
    assert not recap(*options, "--output", "a.run/a.mp4", "--save-run", "a.run")
    assert (tmp_path / "a.run/a.mp4").is_file()
