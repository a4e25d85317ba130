"""The paper's studies, and its figures in their reports."""

import json
import shlex
from pathlib import Path
from urllib.parse import unquote

import pytest

from recap_core.cli import main
from recap_core.cli import sweep as command
from recap_core.cli.studies import STUDIES
from recap_core.sweep import jobs
from recap_core.sweep.paper import ADDRESS, CREDIT
from recap_core.sweep.results import Results
from recap_core.sweep.vbench import QUALITY_SHARE
from tests.small_helios import embeds, stock_pipeline
from tests.sweep.command import PROMPT, rows, summary, sweep
from tests.test_evaluate import Page


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """The settings that some flags ask for, none of which is run."""

    def stop(output, settings, *others):
        found.extend(settings)
        raise KeyboardInterrupt

    def settings(*flags):
        found.clear()
        assert main(["sweep", str(tmp_path / "prompts.txt"), "--output", str(tmp_path), *flags]) == 130
        return list(found)

    found = []
    (tmp_path / "prompts.txt").write_text(PROMPT)
    monkeypatch.setattr(command, "plan", stop)
    monkeypatch.setattr(command, "check_files", lambda models: None)
    return settings


def backbones(settings):
    return list(dict.fromkeys(setting.video.backbone.name for setting in settings))


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_has_the_papers_backbone_unless_another_is_given(planned, study):
    own = {"backbones": ["self-forcing", "infinite-forcing", "longlive", "helios"]}
    own |= {name: ["self-forcing"] for name in ("memories", "length", "five-minutes")}
    assert backbones(planned("--study", study)) == own.get(study, ["infinite-forcing"])
    assert backbones(planned("--study", study, "--backbone", "mini")) == ["mini"]
    published = STUDIES[study].published
    assert not published or published.scores.keys() <= STUDIES[study].settings.keys()


def test_the_ablations_have_the_papers_values_and_a_sink_in_every_arm(planned):
    assert [setting.video.memory.sink_strength for setting in planned("--study", "lambda")] == [1, 3, 5, 8, 10, 12]
    assert "unseen" in [setting.models.scorer.admission for setting in planned("--study", "admission")]
    assert [setting.video.start_memory().sink for setting in planned()] == [1] * 4


def test_a_setting_joins_its_study_on_that_backbone(planned):
    assert backbones(planned("--study", "lambda", "--setting", "x=--window 9")) == ["infinite-forcing"]
    assert backbones(planned("--setting", "x=--window 9")) == ["self-forcing"]


def test_a_checkpoint_is_not_taken_for_a_studys_backbone(tmp_path, capsys):
    assert main(["sweep", "prompts.txt", "--output", str(tmp_path), "--checkpoint", "mine.pt"]) == 2
    assert "as in --backbone infinite-forcing" in capsys.readouterr().err


def test_each_backbone_is_compared_with_its_own_baseline(planned):
    class Column:
        def __init__(self, setting):
            self.setting = setting

    results = Results(Path(), [], "", {})
    results._settings, references = planned("--study", "backbones"), []
    for setting in results._settings:
        references.append((found := results._reference(setting)) and found.setting.name)
        results.columns.append(Column(setting))
    assert references == [None, "self-forcing", None, "infinite-forcing", None, "longlive", None, "helios"]


def test_the_papers_scores_add_up():
    rows = [row for name in ("backbones", "memories") for row in STUDIES[name].published.scores.values()]
    totals = [QUALITY_SHARE * row["quality"] + (1 - QUALITY_SHARE) * row["semantic"] for row in rows]
    assert len(rows) == 8 and totals == pytest.approx([row["total"] for row in rows], abs=0.1)


def test_a_report_names_its_backbone_and_size_and_links_every_video(folder):
    page = Page(folder / "out/report.html")
    assert all(text in page.text for text in ("mini", "32x32", "1.312 s")) and "paper" not in page.text
    links = {unquote(link) for link in page.links if not link.startswith("data:")}
    assert links == {row["video"] for row in rows(folder)} and len(links) == 8
    assert all((folder / "out" / link).is_file() for link in links)


def test_a_report_shows_the_papers_figures_beside_ours(folder, capsys):
    flags = ["--study", "memories", "--seeds", "0"]
    assert sweep(folder, *flags, "--vbench") == 0
    words = shlex.split(capsys.readouterr().out.splitlines()[-4])  # RECAP's, the second of five
    (results := Path(words[words.index("--output_path") + 1])).mkdir()
    (results / "1_eval_results.json").write_text(json.dumps({"dynamic_degree": [0.25, [1]]}))
    assert sweep(folder, *flags) == 0

    assert "VBench total, the paper's 75.9 79.5 76.2 78.7 78.9" in " ".join(capsys.readouterr().out.split())
    page = Page(folder / "out/report.html")
    assert "dynamic degree, hereThe paper's n/a27.5 25.0058.1 n/an/a" in " ".join(page.text.split())
    assert CREDIT in page.text and ADDRESS in page.links
    recap = summary(folder)["settings"][1]
    assert (recap["backbone"], recap["size"], recap["paper"]["figures"]["total"]) == ("mini", [32, 32], 79.5)


def test_helios_takes_its_part_in_the_study_of_backbones(tmp_path, monkeypatch):
    stock_pipeline().save_pretrained(tmp_path / "helios")
    (tmp_path / "prompts.txt").write_text("A fox")
    monkeypatch.setattr(jobs, "embed_texts", lambda spec, texts: [embeds(1)] * len(texts))
    model = ["--backbone", "helios", "--checkpoint", str(tmp_path / "helios"), "--steps", "1"]
    assert sweep(tmp_path, "--study", "backbones", *model, "--width=64", "--height=64", "--frames=40", "--seeds=0") == 0
    plain, recap = summary(tmp_path)["settings"]
    assert (plain["paper"], recap["paper"]["figures"]["total"], recap["compared_with"]) == (None, 76.3, "helios")
    assert recap["figures"]["flicker"]["difference"]["mean"] != 0
