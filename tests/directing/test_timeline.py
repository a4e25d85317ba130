"""Timelines as people type them, and where their prompts land."""

import random

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.memory.policy import MemorySettings
from recap_core.notes import notes
from recap_core.request import Models
from recap_core.spec.seeds import parse_seeds
from recap_core.sweep.prompts import read_scripts
from recap_core.timeline import clock, encode_timeline, parse_time, parse_timeline, read_timeline
from recap_core.timeline.marks import MARKS, Mark, read_marks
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
    ],
)
def test_a_bad_time_names_its_line(line, complaint):
    with pytest.raises(RecapError, match=f"Line 4 of the timeline.*{complaint}"):
        request(f"a street\n\n0:01 a bus\n{line}")


@pytest.mark.parametrize(
    "time",
    ["1m30s", "1m30", "1 min 30 s", "1 minute and 30 seconds,", "1.5 minutes:", "1 min 30:", "1:30 min -", "1分30秒"],
)
def test_minutes_are_minutes(time):
    assert read(f"a street\n1 minute: a bus\n{time} cars pass")[1:] == [(60, "a bus", False), (90, "cars pass", False)]


@pytest.mark.parametrize(
    "mark", ["cut:", "CUT -", "Cut \u2014", "(cut)", "[CUT] -", "- hard cut to:", "**Cut:**", "| cut |", "cut\t"]
)
def test_every_spelling_of_a_cut_cuts(mark):
    assert read(f"a street\n0:12 {mark} The den")[1] == (12, "The den", True)


@pytest.mark.parametrize(
    "text",
    [
        "- A fox, red\n- 0:12 cut: The den",
        "1. A fox, red\n2) 12s cut: The den",
        "```\n* **0:00** \u2013 A fox, red\n---\n\u2022 **0:12:** cut: The den\n```",
        'time,prompt\n0:00,"A fox, red"\n,\n0:12,cut: The den,',
        '"0:00","A fox, red"\n"0:12","cut: The den"',
        "Start;Cut;Prompt\n0;;A fox, red\n12;cut;The den",
        "0:00\t\tA fox, red\t\n0:12\tcut\tThe den",
        "| Time | Prompt |\n|---|---|\n| 0:00 | A fox, red |\n| 0:12 | cut: The den |",
        "\u200e0s A fox, red\n\u00a012\u00a0s\u00a0cut: The den",
    ],
)
def test_lists_and_tables_read_alike_as_a_timeline_and_in_a_sweep(tmp_path, text):
    assert read(text) == [(0, "A fox, red", False), (12, "The den", True)]
    if text[0] not in "-1":  # a sweep's timeline says where it begins
        (tmp_path / "p.txt").write_text(text, encoding="utf-8")
        assert [list(script.shots) for script in read_scripts(tmp_path / "p.txt")] == [read(text)]


@pytest.mark.parametrize(
    "prompt",
    [
        *("1950s a man walks", "1950s: a diner", "2001: A Space Odyssey", "1984 - the city", "(1999) a street"),
        *("80s style disco", "90s-style mall", "80's disco", "30 year old man", "5-year-old girl", "2-3 dogs run"),
        *("5 seconds later, a fox", "10s of birds", "2 minute noodles", "100m sprint", "5:30 pm, a street"),
        *("48 frames: a fox", "1950s - 1960s Paris", "2.35:1 wide shot", "-5 degrees", "cut-out puppets"),
        *("second fox appears", "a woman (30s) walks", "a timer shows 0:05", "(fox:1.2) runs", '"Hello" on a sign'),
    ],
)
def test_words_that_look_like_a_time_stay_words(tmp_path, prompt):
    assert read(f"{prompt}\n0:12 {prompt}") == [(0, prompt, False), (12, prompt, False)]
    with pytest.raises(RecapError, match=r"Line 2 .*(may be a time|is not a time)"):
        read(f"0 a street\n{prompt}")
    (tmp_path / "p.txt").write_text(prompt)
    assert read_scripts(tmp_path / "p.txt")[0].shots == ((0, prompt, False),)


def test_a_long_timeline_in_seconds_passes_through_the_years():
    assert [time for time, _, _ in read("a\n900s b\n1500s c\n1950s a man walks")] == [0, 900, 1500, 1950]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        *(
            (f"{span} The fox", "only the time at which it starts")
            for span in (
                *("12s - 20s", "0-5", "0-5s:", "12 to 20 seconds:", "0:12\u20130:20", "(0:12 ~ 0:20)", "1m - 1m30s"),
                *("[0:12] - [0:20]", "0:12 0:20", "0:12\t5s\t", "0:12,0:20,", "12 - 20", "0:12 - end:", "0:12 -> 20s"),
            )
        ),
        ("1\n00:00:00,000 --> 00:00:05,000\nA fox", "subtitle"),
        ("WEBVTT\n\n00:00.000 --> 00:05.000\nA fox", "subtitle"),
        ('{"prompts": ["A goat.", "It jumps."]}', "JSON"),
        ('[\n"A goat.",\n"It jumps."\n]', "JSON"),
        ('"0": "A goat",\n"48": "It jumps"', "JSON"),
        ("A goat[10s] | It jumps[5s#]", "a time inside a prompt"),
        ("['A goat', 'It jumps']", "JSON"),
        ("A goat. Shot 2: it jumps", "numbers a shot"),
        ("A goat, 5s: it jumps", "a time inside a prompt"),
        ("A goat (5s)", "a time inside a prompt"),
        ("0:00 A goat. 0:12 It jumps.", "a time inside a prompt"),
        ("A goat. 5s: It jumps.", "a time inside a prompt"),
        ("Shot 1: A goat\nShot 2: It jumps", "numbers a shot"),
        ("0:00 A goat\n0:12 Scene 2 - It jumps", "numbers a shot"),
        ("0:00 A goat\n0:12 Cut to the den", "a mark that is not set off"),
        ("0:00 A goat\n0:12 The den [cut]", "a mark that is not set off"),
        ("duration,prompt\n5,A goat\n10,It jumps", "names columns"),
        ("0:00\tA goat\twide", "more cells"),
        ("0,12,A goat", "only the time at which it starts"),
        ("00:00:00:00 A goat", "a time"),
        ("1: A goat\n2: It jumps", "numbered, not timed|in no timeline"),
    ],
)
def test_other_notations_are_refused_as_a_timeline_and_in_a_sweep(tmp_path, text, complaint):
    (tmp_path / "p.txt").write_text(text, encoding="utf-8")
    with pytest.raises(RecapError, match=complaint):
        read(text)
    with pytest.raises(RecapError, match=f"{complaint}|in no timeline"):
        read_scripts(tmp_path / "p.txt")


def test_a_list_without_times_is_no_timeline():
    for text in ("A goat | It jumps | It sleeps", "1. A goat\n2. It jumps", "- A goat\n- It jumps"):
        with pytest.raises(RecapError, match=r"like '0:12|such as 0:12"):
            read(text)
    assert read("0:00 A goat | 4k") == [(0, "A goat | 4k", False)]


def test_a_mark_with_a_value_is_one_row_of_the_table(monkeypatch):
    monkeypatch.setitem(MARKS, "take", Mark(r"take (\d+)", int))
    assert read_marks("[take 7] cut: take 2 apples") == ({"take": 7, "cut": True}, "take 2 apples")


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
    # Latent frame 9 begins with frame 33.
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
