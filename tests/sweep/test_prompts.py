"""Prompt files."""

import pytest

from recap_core.cli.settings import parse_settings
from recap_core.cli.studies import STUDIES
from recap_core.errors import RecapError
from recap_core.sweep.jobs import reappearance_windows
from recap_core.sweep.prompts import read_scripts
from tests.sweep.command import ROOT, common


def test_the_shipped_timelines_have_the_papers_shots():
    setting = parse_settings(STUDIES["reappearance"].settings, common())[0]
    for script in read_scripts(ROOT / "benchmarks/prompts/reappearance.txt"):
        assert list(setting.video.schedule(script.cues)) == [0, 4, 12, 22]
        assert reappearance_windows(setting.video, script.cues) == ((45 / 16, 141 / 16), (261 / 16, 24))


def test_prompts_as_people_save_them(tmp_path):
    text = (
        "\ufeff# notes\r\n 3 dogs,\u00a0running \r\n\r\n5:30 in the morning\r\n0:00 a\r\n0:12 cut: b\r\n3 dogs, running"
    )
    (tmp_path / "p.txt").write_bytes(text.encode())
    assert [script.shots for script in read_scripts(tmp_path / "p.txt")] == [
        ((0, "3 dogs, running", False),),
        ((0, "5:30 in the morning", False),),
        ((0, "a", False), (12, "b", True)),
    ]
    (tmp_path / "p.txt").write_bytes(text.encode("utf-16"))
    with pytest.raises(RecapError, match="Save it as UTF-8"):
        read_scripts(tmp_path / "p.txt")


@pytest.mark.parametrize(
    "text",
    [
        "0s a\n3s cut: b",
        "0:00: a\n0:03: cut: b",
        "[0:00] a\n\n[0:03] [cut] b",
        "00:00:00,000 - a\u202800:00:03,000 - cut: b",
        "0\uff1a00 a\n0\uff1a03 cut\uff1ab",
    ],
)
def test_a_timeline_is_one_video_however_its_times_are_set_off(tmp_path, text):
    (tmp_path / "p.txt").write_text(text, encoding="utf-8")
    assert [script.shots for script in read_scripts(tmp_path / "p.txt")] == [((0, "a", False), (3, "b", True))]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.txt", "a\n0:03 b", "Line 2 of p.txt has a time"),
        ("p.txt", "a\n1:03 cut: b", "Line 2 of p.txt has a time"),
        ("p.txt", "a\n3s b", "Line 2 of p.txt has a time"),
        ("p.txt", "80s disco\n0:00 a\n80s disco", "Line 3 of p.txt: '80s' may be a time"),
        ("p.json", r'["a\n0:03 b"]', "Entry 1 of p.json has a time"),
        ("p.json", r'["a \ud83d"]', "half a character"),
    ],
)
def test_a_broken_prompt_is_not_made_into_a_video(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(RecapError, match=message):
        read_scripts(tmp_path / name)
