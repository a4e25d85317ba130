"""Whatever writes a result spares an older one, and replaces it when asked."""

from pathlib import Path

import pytest
import torch

from recap_core.chain.append import append
from recap_core.cli import main
from recap_core.errors import RecapError
from recap_core.video.reader import VideoReader
from tests.numbered_videos import numbered, ours

MINI = ["--backbone=mini", "--flow=dis", "--seconds=1.3"]
GENERATE = ["generate", *MINI, "--prompt=night, empty"]
COMMANDS = [
    ([*GENERATE, "--output=a.mp4", "--save-latents=a.latent", "--save-trace=a.trace"], "a.mp4 a.latent a.trace"),
    (["check", *MINI, "--output=."], "report.txt video.mp4"),
    (["export", "in.mp4", "--output=a.mp4"], "a.mp4"),
    (["demo", "--output=."], "demo.mp4 demo.png"),
    (["novelty", "in.mp4", "--flow=dis", "--save-scores=a.scores"], "a.scores"),
    (["evaluate", "in.mp4", "--flow=dis", "--json=a.json", "--html=a.html"], "a.json a.html"),
]


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ours(tmp_path / "in.mp4", numbered(9))


@pytest.mark.usefixtures("clip")
@pytest.mark.parametrize(("words", "names"), COMMANDS, ids=[words[0] for words, _ in COMMANDS])
def test_commands(words, names, capsys):
    results = [Path(name) for name in names.split()]
    for older in results:
        older.write_bytes(b"older")
        assert main(words) == 2 and f"{older} exists" in capsys.readouterr().err
        assert older.read_bytes() == b"older"
        older.unlink()
    for older in results:
        older.write_bytes(b"older")
    assert main([*words, "--overwrite"]) == 0
    assert all(result.stat().st_size > 100 for result in results)


def test_appending(clip):
    (path := Path("out.mp4")).write_bytes(b"older")
    with pytest.raises(RecapError, match=r"out\.mp4 exists"):
        append(clip, torch.zeros(1, 32, 48, 3), 16, path, on_frames=pytest.fail)
    assert path.read_bytes() == b"older"
    append(clip, torch.zeros(1, 32, 48, 3), 16, path, overwrite=True)
    assert VideoReader(path).frame_count == 10
