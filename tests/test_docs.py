"""The manual's links, and its Python examples, run as they are written. Those of one page continue one another."""

import re
import shutil
from inspect import signature
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torchvision.models.optical_flow import raft_small

from recap_core.dino import DINO_REPO
from recap_core.hub import TEXT_ENCODER_REPO
from recap_core.job import make_video
from recap_core.novelty.flow import RAFT_FILE
from recap_core.request import Request
from recap_core.video.reader import VideoReader
from tests import golden_cases as golden
from tests.evaluation_clips import save, save_dino, scene
from tests.small_models import vae_weights
from tests.small_text import save_text_encoder

ROOT = Path(__file__).parents[1]
SMALL = {"pictures": 9, "width": 64, "height": 48}  # in place of the default minute at 832x480
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Small files under the published names. A folder with a hub model's name is taken in its place."""
    folder = tmp_path_factory.mktemp("published")
    weights = {f"model.{key}": value for key, value in golden.weights().items()}
    torch.save({"generator_ema": weights}, folder / "self_forcing_dmd.pt")
    save_file(vae_weights(), folder / "wan_2.1_vae.safetensors")
    save_text_encoder(folder / TEXT_ENCODER_REPO)
    save_dino(folder / DINO_REPO)
    (checkpoints := folder / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(raft_small().state_dict(), checkpoints / RAFT_FILE)
    save(folder / "a.mp4", scene(32, pan=2))
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, stand_ins, tmp_path, monkeypatch, capsys):
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    options = [part for part in signature(Request).parameters.values() if part.default is not part.empty]
    monkeypatch.setattr(Request.__init__, "__defaults__", tuple(SMALL.get(part.name, part.default) for part in options))
    for name, value in {"seconds": 0.5, "width": 64, "height": 48}.items():
        monkeypatch.setitem(make_video.__kwdefaults__, name, value)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    examples = list(EXAMPLE.finditer(text))
    assert len(examples) == text.count("```python")
    for example in examples:
        code = "\n" * text.count("\n", 0, example.start(1)) + example[1]  # so that a traceback gives the page's lines
        exec(compile(code, page, "exec"), names)
        videos = [next(iter(VideoReader(Path(name)))) for name in re.findall(r'"(\w+\.mp4)"', code)]
        assert videos or capsys.readouterr().out, "the example neither printed nor made anything"
        assert all(frame.std() > 1 for frame in videos)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    patterns = ("*.md", "docs/*.md", "web/docs/*.md", "benchmarks/*.md")
    broken = []
    for page in (page for pattern in patterns for page in ROOT.glob(pattern)):
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {name}#{anchor}")
    assert not broken
