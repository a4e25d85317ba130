"""The command from its input to its reports."""

import json
import shlex
from pathlib import Path

import pytest

from recap_core.cli import main
from recap_core.sweep import jobs
from tests.sweep.command import PAIR, PROMPT, QUICK, SMALL, rows, summary, sweep
from tests.test_evaluate import Page


def test_a_video_and_its_figures_are_those_of_generate_and_evaluate(finished, tmp_path):
    (row,) = (row for row in rows(finished) if (row["setting"], row["prompt"], row["seed"]) == ("on", PROMPT, "1"))
    video, figures = str(tmp_path / "alone.mp4"), tmp_path / "alone.json"
    assert main(["generate", *SMALL, "--prompt", PROMPT, "--seed", "1", "--output", video]) == 0
    assert main(["evaluate", video, "--flow", "dis", "--identity-model", "none", "--json", str(figures)]) == 0
    alone = json.loads(figures.read_text())["videos"][0]["figures"]
    assert [float(row[key]) for key in ("flicker", "object_motion")] == [
        alone[key]["value"] for key in ("flicker", "object_motion")
    ]


def test_text_stays_text(tmp_path, monkeypatch):
    prompts = ["=1+1, <script>alert(1)</script> {{ 7 * 7 }}", '../../up "a/b\\c" 猫']
    (tmp_path / "prompts.txt").write_text("\n".join(prompts), encoding="utf-8")
    embed = jobs.embed_texts
    monkeypatch.setattr(jobs, "embed_texts", lambda args, texts: embed(args, [PROMPT] * len(texts)))
    assert sweep(tmp_path, "--seeds", "0", "--frames", "9", "--setting", "@<b>/..=--bank-frames 0", "--vbench") == 0

    page = Page(tmp_path / "out/report.html")
    assert all(text in page.text for text in (*prompts, "@<b>/..")) and not page.tags & {"script", "b"}
    assert [(row["setting"], row["prompt"]) for row in rows(tmp_path)] == [
        ("'@<b>/..", f"'{prompts[0]}"),
        ("'@<b>/..", prompts[1]),
    ]
    videos = list(tmp_path.rglob("*.mp4"))
    assert len(videos) == 4
    assert all(video.stem.isascii() and video.stem.replace("-", "").isalnum() for video in videos)


def test_vbench_gets_its_layout_and_its_scores_come_back(folder, capsys):
    entries = [
        {"prompt_en": PROMPT, "dimension": ["color"], "auxiliary_info": {"color": {"color": "red"}}},
        {"prompt_en": PROMPT, "dimension": ["dynamic_degree"]},
    ]
    (folder / "info.json").write_text(json.dumps(entries))
    command = ["sweep", str(folder / "info.json"), "--output", str(folder / "out"), *QUICK, *PAIR]
    assert main([*command, "--vbench"]) == 0
    words = shlex.split(capsys.readouterr().out.splitlines()[-1])
    videos, results, info = (
        Path(words[words.index(f) + 1]) for f in ("--videos_path", "--output_path", "--full_json_dir")
    )
    assert sorted(file.name for file in videos.iterdir()) == [f"{PROMPT}-0.mp4", f"{PROMPT}-1.mp4"]
    assert json.loads(info.read_text()) == [entries[0] | {"dimension": ["color", "dynamic_degree"]}]
    assert words[words.index("--num_of_samples_per_prompt") + 1] == "2"
    assert words[-2:] == ["dynamic_degree", "color"]

    results.mkdir()
    (results / "results_1_eval_results.json").write_text('{"color": [0.25, []]}')
    assert main(command) == 0
    off, on = (setting["vbench"] for setting in summary(folder)["settings"])
    assert (off, on["color"]["value"], on["total"]["value"]) == ({}, 0.25, None)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--setting", "x=--sink-strenght 2"], "The setting 'x': unrecognized"),
        (["--setting", "x=--lora absent"], "no file at"),
        (["--setting", "a=", "--setting", "b=--bank-frames 1"], "the same videos"),
        (["--study", "admission", "--every-picture"], "The setting 'unseen'"),
        (["--setting", "a=", "--setting", "b=--flow raft --flow-weights prompts.txt"], "The setting 'b'"),
        (["--setting", "no flags"], "takes a name and flags"),
        (["--seeds", "few"], "is not a seed"),
        (["--workers", "2"], "needs --ray"),
        (["--ray", "local"], "a running cluster"),
        (["--output", "."], "report.html exists"),
    ],
)
def test_bad_input_is_named_before_any_video(tmp_path, monkeypatch, capsys, made, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts.txt").write_text(PROMPT)
    (tmp_path / "report.html").write_text("someone else's")
    assert sweep(tmp_path, *flags) == 2
    assert message in capsys.readouterr().err and not made
