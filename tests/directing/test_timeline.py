"""Timelines as people type them, and where their prompts land."""

import random

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.job.seeds import parse_seeds
from recap_core.memory.policy import MemorySettings
from recap_core.notes import notes
from recap_core.request import Models
from recap_core.timeline import clock, encode_timeline, parse_time, parse_timeline, read_timeline
from tests import golden_cases as golden
from tests import small_models


def read(text):
    return [(cue.seconds, cue.text, cue.cut) for cue in parse_timeline(text)]


def request(text, **changes):
    prompts = encode_timeline(parse_timeline(text), lambda texts: [golden.embeds(text) for text in texts])
    return small_models.request(prompts=prompts, memory=MemorySettings(bank_frames=0), **changes)


@pytest.mark.parametrize(
    "time",
    [
        *("12", "12s", "12 s", "12 seconds", "12.0", "0:12", "00:12", "00:00:12.0", "00:00:12,000", "0m12s"),
        *("12:", "12s:", "0:12:", "0:12 -", "12 |", "[0:12]", "(12s)", "12\t", "\uff10\uff1a\uff11\uff12", "12秒"),
    ],
)
def test_every_spelling_of_a_time_reads_alike(time):
    assert read(f"a street\n{time} a car passes") == [(0, "a street", False), (12, "a car passes", False)]


def test_any_time_survives_being_written_and_read():
    draw = random.Random(0)
    for hundredths in (draw.randrange(360_000) for _ in range(300)):
        assert parse_time(clock(hundredths / 100)) == pytest.approx(hundredths / 100)


def test_a_file_from_windows_in_any_script(tmp_path):
    text = "\ufeff# شارع\r\n\r\n0:00 一只狐狸\r\n \r\n  0:12.5 Лиса бежит 🦊  \r\n1:00 CUT TO: ثعلب\r\n"
    (tmp_path / "t.txt").write_bytes(text.encode())
    cues = [(cue.line, cue.seconds, cue.text, cue.cut) for cue in read_timeline(tmp_path / "t.txt")]
    assert cues == [(3, 0, "一只狐狸", False), (5, 12.5, "Лиса бежит 🦊", False), (6, 60, "ثعلب", True)]


@pytest.mark.parametrize(
    "prompt",
    ["3 dogs run", "80s disco", "1920s Paris", "16:9 wide shot", "3-legged dog", "4k film", "1,000 birds", "cut grass"],
)
def test_a_prompt_may_start_with_a_number(prompt):
    assert read(f"{prompt}\n0:12 {prompt}\n20s {prompt}") == [(time, prompt, False) for time in (0, 12, 20)]


def test_a_dash_before_a_number_is_not_always_a_span_of_time():
    prompts = ["1920-1930: Paris", "16:9 wide shot", "3 dogs run"]
    assert [text for _, text, _ in read("{}\n0:12 - {}\n20s - {}".format(*prompts))] == prompts


def test_bare_numbers_are_times_in_a_timeline_that_starts_with_one():
    assert read("0 dogs sleep\n3 dogs run") == [(0, "dogs sleep", False), (3, "dogs run", False)]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("3 dogs run", "3 may be a time or part of the prompt"),
        ("0:75 a car", "go up to 59"),
        ("-5 a car", "'-5' is not a time"),
        ("0;12 a car", "'0;12' is not a time"),
        ("a car passes", "'a' is not a time"),
        ("0:00.5 a car", "0:00.50 is not after 0:01"),
        ("0:02 - 0:03 cut: a car", "only the time at which it starts: 0:02"),
        ("[2s - 3s] a car", "only the time at which it starts: 2s"),
        ("0:02", "no prompt after the time"),
        ("0:02 cut:", "no prompt after the time"),
        ("2:00:00 a car", "the end of the longest video"),
        ("0:30 a car", "would take effect at 29.81 s, but the video ends at 2.8125 s"),
    ],
)
def test_a_bad_time_names_its_line(line, complaint):
    with pytest.raises(RecapError, match=f"Line 4 of the timeline.*{complaint}"):
        request(f"a street\n\n0:01 a bus\n{line}")


def test_a_prompt_that_would_be_lost_or_a_missing_first_one_is_refused():
    with pytest.raises(RecapError, match="Line 2 of the timeline would never be used"):
        request("a street\n1.0s a bus\n1.2s a car")
    with pytest.raises(RecapError, match="Line 1 of the timeline comes later"):
        request("0:01 a bus")


def test_an_edit_changes_the_video_from_the_time_that_is_reported(models):
    texts = (
        "a street\n0:01 a bus\n0:02 a car",
        "a street\n0:01 a bus\n0:02 a tram",
        "a street\n0:01 a bus\n0:02 cut: a car",
    )
    first, *others = (generate(Models(models.transformer), request(text)).latents for text in texts)
    for other in others:
        assert (first != other).flatten(2).any(2).any(0).tolist() == [False] * 9 + [True] * 3
    # Latent frame 9 begins with picture 33.
    assert notes(request(texts[2])) == [
        "Line 2 of the timeline takes over at 0:01.31.",
        "Line 3 of the timeline cuts in at 0:02.06.",
    ]


def test_a_cut_forgets_the_recent_frames_but_not_the_sink(models):
    given = golden.draw("given", 16, 6, 6, 8)

    def after_cut(changed_frame):
        changed = given.clone()
        changed[:, changed_frame] += 1
        return generate(Models(models.transformer), request("a street\n0:01 cut: a bus", given=changed)).latents[:, 6:]

    assert torch.equal(after_cut(4), after_cut(5))
    assert not torch.equal(after_cut(4), after_cut(0))


def test_seed_lists():
    assert parse_seeds(" 7, 1 - 3;2\n10") == [7, 1, 2, 3, 10]
    for text in ("", "x", "-1", "5-2", "1.5", f"0-{2**63}", str(2**64)):
        with pytest.raises(RecapError):
            parse_seeds(text)
