"""`released.json` is a template of the first release, with a linked seed and other values on the sampler."""

import json
from pathlib import Path

import pytest

from tests.browser.editor import FILES, LIMITS, expect

pytestmark = pytest.mark.host


def test_a_workflow_of_the_first_release_keeps_its_values_and_links_and_runs(editor):
    editor.do("open", json.loads(Path(__file__).with_name("released.json").read_text()), "Released")
    editor.do("shrink", FILES, LIMITS)
    links = {"model": ["6", 0], "positive": ["7", 0], "vae": ["3", 0], "start": ["12", 0], "seed": ["13", 0]}
    values = {"seconds": 1.25, "width": 96, "height": 64, "backbone": "auto", "window": 9, "sink_frames": 2}
    values |= {"positions": "absolute", "measure_attention": True, "strength": 0.75}
    assert editor.do("prompt")["8"]["inputs"] == links | values
    assert editor.do("drawnLinks", "RecapAutoregressiveSampler") == {name: link[0] for name, link in links.items()}
    assert editor.do("get", "RecapAutoregressiveSampler", "control_after_generate") == "increment"

    editor.do("lookAt", "RecapAutoregressiveSampler", 0.7)
    assert editor.queue()["9"]["images"]
    expect(editor.page.locator(".recap-sampler:visible")).to_contain_text("_seed77")
