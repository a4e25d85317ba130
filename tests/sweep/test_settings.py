"""What makes two settings the same."""

from pathlib import Path

import pytest

from recap_core.cli.settings import parse_settings
from recap_core.errors import RecapError
from tests.sweep.command import common


def test_a_setting_overrides_the_length_and_counts_a_file_by_its_contents(tmp_path):
    short, same = parse_settings({"short": "--seconds 1", "same": ""}, common("--frames", "99"))
    assert (short.video.frames, same.video.frames) == (16, 99)
    for name, contents in (("a", "1"), ("b c", "1"), ("d", "2")):
        (tmp_path / name).write_text(contents)
    a, b, d = (parse_settings({"x": f'--lora "{file}"'}, common())[0].digest for file in sorted(tmp_path.iterdir()))
    assert a == b != d


def test_a_folder_counts_by_its_model_files_and_reaches_workers_by_its_whole_path(tmp_path, monkeypatch):
    def setting(folder, weights, clutter):
        (tmp_path / folder / "text_encoder").mkdir(parents=True)
        (tmp_path / folder / "text_encoder/model.safetensors").write_text(weights)
        (tmp_path / folder / clutter).write_text(folder)
        return parse_settings({"x": f"--text-encoder {folder} --dino {folder}"}, common())[0]

    monkeypatch.chdir(tmp_path)
    a, b, c = setting("a", "1", "README.md"), setting("b", "1", "._config.json"), setting("c", "2", "README.md")
    assert a.digest == b.digest != c.digest
    assert a.models.scorer.dino == str(Path.cwd() / "a")


@pytest.mark.parametrize("flags", ["--dino other/model", "--admission random --flow dis"])
def test_a_model_that_the_bank_does_not_use_makes_no_other_videos(flags):
    with pytest.raises(RecapError, match="the same videos"):
        parse_settings({"a": flags, "b": " ".join(flags.split()[:-2])}, common())
