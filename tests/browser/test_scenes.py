"""Bank Visualizer's widget, on a video with two scenes and a pin that starts in the second."""

import re

import pytest

from tests.browser.editor import expect
from tests.browser.test_widget import NODE, Widget
from tests.host.conftest import graph  # noqa: F401
from tests.host.test_scenes import storyboard
from tests.host.workflows import change

pytestmark = pytest.mark.host


@pytest.mark.parametrize("open_editor", ["own-classic"], indirect=True)
def test_the_scenes_and_a_pin_show_from_their_time(editor, graph):  # noqa: F811
    server = editor.server
    nodes = change(storyboard(server, graph), "sampler", measure_attention=True)
    nodes["show"] = server.node(NODE, video=["sampler", 0], trace=["sampler", 2])
    editor.open_blank("Scenes")
    editor.page.evaluate("(nodes) => app.loadApiJson(nodes, 'Scenes')", nodes)
    editor.do("lookAt", NODE, 0.9)
    editor.queue()
    widget = Widget(editor)
    scenes = widget.root.locator("figure", has_text="Scenes")
    expect(scenes).to_contain_text(re.compile(r"2 of 2\d+ \+ \d+ patches"))
    expect(widget.held).to_contain_text("15 pinned")
    widget.slider.fill("15")
    expect(scenes).to_contain_text(re.compile(r"1 of 2\d+ patches"))
    expect(widget.held).not_to_contain_text("pinned")
