"""Running a sweep again: what is kept and what is made anew."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from recap_core.cli import sweep as sweep_command
from recap_core.errors import RecapError
from recap_core.job import ModelSpec, VideoSpec
from recap_core.presets import LONGLIVE
from recap_core.sweep import worker
from recap_core.sweep.digests import setting_digest
from recap_core.sweep.results import Results
from tests.damage import damaged_json
from tests.evaluation_clips import save_dino
from tests.sweep.command import PAIR, PROMPT, rows, summary, sweep
from tests.test_evaluate import Page


def test_it_resumes_and_remakes_only_what_is_broken(folder, made):
    before = summary(folder)
    videos = sorted(folder.glob("out/videos/on-*/*.mp4"))
    videos[0].write_bytes(videos[0].read_bytes()[:-100])
    videos[1].with_suffix(".json").write_text('{"format": "sweep-')
    strip = min(folder.glob("out/videos/off-*/*.jpg"))
    strip.write_bytes(strip.read_bytes()[:900])
    for suffix in (".mp4", ".trace", ".json"):  # the same prompt and seed, from the other setting
        shutil.copy(next(folder.glob(f"out/videos/off-*/{videos[2].stem}{suffix}")), videos[2].parent)
    assert sweep(folder, *PAIR) == 0
    assert sorted(made) == [0, 0, 1]
    assert summary(folder) == before


def test_a_damaged_record_counts_as_missing_or_gives_a_report(folder, monkeypatch):
    planned = []
    monkeypatch.setattr(sweep_command, "Results", lambda *parts: planned.append(parts) or Results(*parts))
    assert sweep(folder, *PAIR) == 0
    (_, takes, method, *_), kept = planned[0], set()
    record = takes[0].video.with_suffix(".json")
    for contents in damaged_json(record):
        record.write_bytes(contents)
        try:
            results = Results(*planned[0])
        except RecapError as error:
            assert "written by a newer" in str(error)
            continue
        kept.add(takes[0].findings(method) is not None)
        assert "nan" not in results.table().split() and all(column.curves() for column in results.columns)
    assert kept == {True, False}


def test_videos_are_reused_by_what_they_were_made_with(folder, made):
    assert sweep(folder, "--setting", "renamed=--sink-strength 5", "--box", "0,0,16,16") == 0
    assert not made
    assert sweep(folder, "--setting", "on=--sink-strength 2", "--seeds", "0") == 0
    assert made == [0, 0]
    assert len(list(folder.glob("out/videos/*/*.mp4"))) == 10


def test_other_weights_in_a_models_folder_make_and_measure_anew(tmp_path, monkeypatch, made):
    def run():
        flags = ["--seeds", "0", "--identity-model", "judge", "--setting", "a=--admission dino --dino bank"]
        assert sweep(tmp_path, *flags) == 0
        return len(made), rows(tmp_path)[0]["identity"]

    def replace(name, seed):
        os.utime(save_dino(tmp_path / name, seed=seed) / "model.safetensors", (seed, seed))

    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts.txt").write_text(PROMPT)
    replace("judge", 0)
    replace("bank", 0)
    first = run()
    replace("judge", 1)
    second = run()
    replace("bank", 1)
    assert (first[0], second[0], run()[0]) == (1, 1, 2) and first[1] != second[1]


def test_an_interrupted_sweep_reports_its_whole_pairs(folder, monkeypatch):
    def interrupt(*arguments, **named):
        raise KeyboardInterrupt

    monkeypatch.setattr(worker, "generate", interrupt)
    next(folder.glob("out/videos/on-*/*.mp4")).unlink()
    assert sweep(folder, *PAIR) == 130
    assert [setting["figures"]["flicker"]["videos"] for setting in summary(folder)["settings"]] == [3, 3]
    assert "Unfinished: 6 of 8" in Page(folder / "out/report.html").text


def test_a_sweep_that_release_0_1_stored_is_whole_and_goes_on(tmp_path, made):
    samples = Path(__file__).with_name("samples")
    shutil.copytree(samples / "v1", tmp_path / "out")
    shutil.copy(samples / "prompts.txt", tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.glob("out/videos/*/*")}
    assert sweep(tmp_path, *PAIR) == 0 and made == [1, 1]
    assert all(file.read_bytes() == contents for file, contents in before.items())
    assert len(list(tmp_path.glob("out/videos/*"))) == 2


def test_a_backbones_terms_are_no_part_of_a_digest():
    digests = {setting_digest(ModelSpec(b), VideoSpec(b)) for b in (LONGLIVE, replace(LONGLIVE, terms="Other."))}
    assert len(digests) == 1 and setting_digest(ModelSpec(), VideoSpec()) not in digests
