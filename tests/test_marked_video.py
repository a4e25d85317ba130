"""`recap novelty --save-video`."""

import numpy as np
import pytest
from safetensors.torch import load_file

from recap_core.cli import main
from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter


@pytest.fixture
def grey(tmp_path):
    with VideoWriter(tmp_path / "grey.mp4", 96, 64) as writer:
        writer.write(np.full((23, 64, 96, 3), 90, np.uint8))
    return str(tmp_path / "grey.mp4")


def test_the_best_patches_are_green_and_those_that_they_displaced_amber(grey, tmp_path):
    outputs = ["--save-video", str(tmp_path / "marked.mp4"), "--save-scores", str(tmp_path / "scores")]
    assert main(["novelty", grey, "--admission", "random", "--bank-frames", "0.25", *outputs]) == 0
    scores, frames = (
        load_file(tmp_path / "scores")["scores"].numpy(),
        np.stack(list(VideoReader(tmp_path / "marked.mp4"))),
    )
    assert frames.shape == (23, 64, 96, 3)

    def best(latent_frames):
        return (scores >= np.sort(scores[:latent_frames].flatten())[-6]) & (np.arange(6) < latent_frames)[:, None, None]

    patches = frames[::4].reshape(6, 4, 16, 6, 16, 3).astype(float) - 90
    red, green, _ = np.moveaxis(patches.mean((2, 4)), -1, 0)
    marked = green > 12
    assert (marked & (red < 12)).tolist() == best(6).tolist()
    assert (marked & (red > 12)).tolist() == (best(3) & ~best(6)).tolist() and (best(3) & ~best(6)).any()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--save-video=marked.gif", "--save-video must end in .mp4"),
        ("--save-video=grey.mp4 --overwrite", "is an input"),
        ("--bank-frames=0", "keeps nothing"),
    ],
)
def test_bad_input_is_named(grey, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    assert main(["novelty", grey, *flags.split()]) == 2
    assert message in capsys.readouterr().err
