"""A memory or an admission rule in the user's own file, from the examples in the manual."""

import json
import pickle
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from recap_core.cli import main
from recap_core.cli.settings import parse_settings
from recap_core.errors import RecapError
from recap_core.files.own import OwnClass
from recap_core.job.load import load_scorer
from recap_core.memory import Memory, MemorySettings
from recap_core.novelty.rule import Scorer
from recap_core.runs import Run
from recap_core.runs.head import write_head
from recap_core.spec.models import ScorerSpec
from recap_core.spec.video import VideoSpec
from tests.sweep.command import OWN_FILES, OWN_PAGE, PROMPT, SMALL, common

SHORT = ["--width=32", "--height=32"]
MARKS = "from pathlib import Path\nPath('ran').touch()\n"
VARIANTS = """
from recap_core.memory.recap import RecapMemory
from recap_core.novelty.scorer import FlowScorer
class Same(RecapMemory): pass
class Alike(FlowScorer): pass
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in (OWN_FILES | {"variants.py": VARIANTS, "prompts.txt": "night, ball on the left"}).items():
        Path(name).write_text(text)


def generate(name, *flags):
    assert main(["generate", *SMALL, "--prompt", PROMPT, f"--save-run={name}.run", *flags]) == 0
    return Run.load(Path(f"{name}.run"))


def test_the_manuals_commands_run():
    commands = [shlex.split(line) for line in re.findall(r"(?m)^    recap (.*)", OWN_PAGE)]
    assert [main([*words, *SHORT]) for words in commands] == [0, 0, 0]
    settings = json.loads(Path("ideas/results.json").read_text())["settings"]
    assert len({setting["figures"]["flicker"]["mean"] for setting in settings}) == 3


def test_variants_of_ours_that_change_nothing_give_our_video():
    ours = generate("ours", "--entry-boost")
    own = generate("own", "--entry-boost", "--memory=variants.py", "--admission=variants.py")
    assert own.latents.equal(ours.latents) and own.admission.startswith("Alike@")
    flags = {flow: f"--admission variants.py --flow {flow}" for flow in ("dis", "raft")}
    assert len({setting.digest for setting in parse_settings(flags, common())}) == 2


@pytest.mark.parametrize(("flag", "file"), [("--memory", "keyframes.py"), ("--admission", "change.py")])
def test_a_run_goes_on_only_with_the_same_file_named_again(flag, file, capsys):
    whole, _ = generate("whole", flag, file, "--frames=45"), generate("a", flag, file)
    go_on = ["generate", "--continue=a.run", "--frames=45", "--save-run=b.run"]
    assert main(go_on) == 2
    assert f"{flag} FILE.py" in capsys.readouterr().err
    Path("edited.py").write_text(OWN_FILES[file] + "EDITED = True\n")
    assert main([*go_on, flag, "edited.py"]) == 2
    assert "a.run was made with" in capsys.readouterr().err
    Path(file).rename("moved.py")
    assert main([*go_on, flag, "moved.py"]) == 0
    assert Run.load(Path("b.run")).latents.equal(whole.latents)


def test_no_text_in_a_run_or_a_workflow_runs_a_file(capsys):
    Path("marks.py").write_text(MARKS + VARIANTS)
    run, stored = generate("a", "--admission=random"), []
    for base in (Memory, Scorer):
        stored.append(json.loads(json.dumps(OwnClass.read("marks.py", base))))
    Path("ran").unlink()
    Path("marks.py").write_text(MARKS + VARIANTS + "# so that it would run anew")
    for name in ("marks.py", str(Path("marks.py").absolute()) + ":Same", *stored):
        with pytest.raises(RecapError, match=r"no memory named|neither a run nor a workflow"):
            VideoSpec(memory=MemorySettings(name)).start_memory()
        with pytest.raises(RecapError, match=r"no admission rule named|neither a run nor a workflow"):
            load_scorer(ScorerSpec(name), torch.device("cpu"))
        video = replace(run.video)
        object.__setattr__(video, "memory", MemorySettings(name))
        for plan in (replace(run, admission=name), replace(run, video=video)):
            write_head(Path("a.run"), plan)
            assert main(["generate", "--continue=a.run", "--frames=45"]) == 2
            assert re.search("There is no (memory|admission rule) named|never loads code", capsys.readouterr().err)
    assert not Path("ran").exists()


def test_a_file_counts_by_its_text_and_travels_with_its_setting():
    text = OWN_FILES["keyframes.py"]
    Path("as saved.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    Path("edited.py").write_text(text.replace("% 6", "% 9"))
    a, b, c = (
        parse_settings({"x": f'--memory "{name}.py"'}, common())[0] for name in ("keyframes", "as saved", "edited")
    )
    assert a.digest == b.digest != c.digest
    assert pickle.loads(pickle.dumps(c)).video.memory.policy.source == Path("edited.py").read_text()


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--memory=recapp", "", "rolling-sink, or a Python file"),
        ("--memory=absent.py", "", "no Python file at absent.py"),
        ("--memory=change.py", "", "no subclass of Memory"),
        ("--memory=keyframes.py:Other", "", "named Other"),
        ("--memory=x.py", "\ndef (", "line 2"),
        ("--memory=x.py", "\n\nint('x')", "line 3, raised ValueError"),
        ("--memory=x.py", VARIANTS + "class Too(Same): pass", "as in x.py:Same"),
        ("--memory=x.py", OWN_FILES["keyframes.py"].replace("def cut", "def cutt"), "must also define cut"),
        ("--admission=x.py", OWN_FILES["change.py"].replace(", 16)", ", 8)"), "[3, 4, 4], not [3, 2, 2]"),
        ("--admission=x.py", OWN_FILES["change.py"].replace(", 16)", ", 16).log()"), "negative, infinite or NaN"),
    ],
    ids=lambda value: value[:22].strip(),
)
def test_a_mistake_is_named(flag, text, message, capsys):
    Path("x.py").write_text(text)
    assert main(["generate", *SMALL, "--prompt", PROMPT, flag]) == 2
    assert message in capsys.readouterr().err
