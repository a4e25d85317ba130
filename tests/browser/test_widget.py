"""Bank Visualizer's widget, on a clip in which a red square of four patches arrives at 1.1 seconds."""

import io
import re

import numpy as np
import pytest
from PIL import Image

from tests.browser.editor import expect

pytestmark = pytest.mark.host

NODE = "RecapBankVisualizer"
ROWS, COLS = 6, 10


class Widget:
    def __init__(self, editor):
        self.editor, self.page = editor, editor.page
        self.root = self.page.locator(".recap-visualizer:visible")
        self.time, self.held = self.root.locator(".recap-time b"), self.root.locator("small")
        self.slider, self.bank = self.root.get_by_role("slider"), self.root.locator(".recap-patches")

    def point(self, element, x, y):
        box = element.bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def colour(self, element, x, y):
        """What is really on the screen there."""
        left, top = self.point(element, x, y)
        shot = self.page.screenshot(clip={"x": left, "y": top, "width": 1, "height": 1})
        return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"))[0, 0].astype(int)

    def video_is(self, condition):
        self.page.wait_for_function(f"(video) => {condition}", arg=self.root.locator("video").element_handle())


def is_red(colour):
    return abs(colour - (240, 30, 30)).max() < 25


@pytest.fixture(scope="module")
def shown(open_editor):
    open_editor.open_template("Inspect the bank", "Widget")
    open_editor.do("set", "RecapTraceVideo", {"flow": "dis"})
    open_editor.do("lookAt", NODE, 0.7)
    widget = Widget(open_editor)
    expect(widget.root).to_contain_text("Run the workflow")
    open_editor.queue()
    return widget


@pytest.fixture
def widget(shown, editor):
    shown.slider.fill("47")
    return shown


def test_scrubbing_moves_the_video_the_bank_and_the_plots(widget):
    video, turnover = widget.root.locator("video"), widget.root.locator("figure", has_text="In and out")
    widget.page.mouse.click(*widget.point(widget.slider, 0.1, 0.5))
    expect(widget.time).to_have_text(re.compile(r"0:00\.[23]"))
    expect(widget.held).to_have_text("0 of 60 patches")
    widget.video_is("!video.seeking && video.currentTime < 0.4")
    assert not is_red(widget.colour(video, 0.45, 0.42))

    widget.page.mouse.click(*widget.point(turnover.locator("svg"), 18.5 / 48, 0.5))
    expect(widget.time).to_have_text("0:01.1")
    admitted = int(widget.held.text_content().split()[0])
    assert admitted >= 4
    expect(turnover).to_contain_text(f"+{admitted}")
    assert widget.root.locator(".recap-stage path.recap-kept").get_attribute("d").count("M") == admitted

    widget.slider.press("End")
    widget.video_is("!video.seeking && video.currentTime > 2.9")
    assert is_red(widget.colour(video, 0.45, 0.42))


def test_a_patch_in_the_bank_tells_its_story_and_leads_to_its_moment(widget):
    place = (4.5 / COLS, 2.5 / ROWS)
    assert is_red(widget.colour(widget.bank, *place))
    assert not is_red(widget.colour(widget.bank, 0.15, 0.25))
    widget.page.mouse.move(*widget.point(widget.bank, *place))
    expect(widget.root.get_by_role("tooltip")).to_have_text(re.compile(r"0:01\.2 · score \d\.\d\drow 2, column 4kept"))
    widget.page.mouse.click(*widget.point(widget.bank, *place))
    expect(widget.slider).to_have_value("20")


def test_it_plays_and_pauses(widget):
    widget.slider.fill("0")
    widget.root.get_by_role("button", name="Play").click()
    expect(widget.slider).not_to_have_value("0")
    widget.root.get_by_role("button", name="Pause").click()
    widget.video_is("video.paused")


def test_it_puts_nothing_into_the_workflow_or_the_prompt(widget):
    (node,) = (node for node in widget.editor.do("workflow")["nodes"] if node["type"] == NODE)
    assert not node.get("widgets_values") and not node.get("widgets_values_named")
    assert set(widget.editor.do("prompt")[str(node["id"])]["inputs"]) == {"video", "trace"}


def test_it_follows_the_theme(widget):
    assert widget.colour(widget.root, 0.5, 0.01).max() < 80
    widget.editor.do("setting", "Comfy.ColorPalette", "light")
    try:
        expect(widget.root).to_have_css("background-color", re.compile(r"rgb\(2\d\d, 2\d\d, 2\d\d\)"))
        expect(widget.time).to_have_css("color", re.compile(r"rgb\(\d\d?, \d\d?, \d\d?\)"))
    finally:
        widget.editor.do("setting", "Comfy.ColorPalette", "dark")


def test_it_comes_back_where_it_was_after_another_tab_has_run(widget):
    widget.slider.fill("30")
    widget.editor.open_template("A minute from text")
    widget.editor.do("set", "RecapAutoregressiveSampler", {"measure_attention": True})
    widget.editor.do("lookAt", NODE, 0.7)
    expect(widget.root).to_contain_text("Run the workflow")
    widget.editor.queue()
    expect(widget.root).to_contain_text(re.compile(r"sink \d+%bank \d+%prior \d+%current \d+%"))

    widget.page.locator(".workflow-tab", has_text="Widget").click()
    expect(widget.held).to_contain_text("of 60 patches")
    expect(widget.slider).to_have_value("30")
    widget.video_is("video.readyState >= 2")


def test_it_outlasts_an_undo(widget):
    widget.slider.fill("25")
    before = widget.root.element_handle()
    widget.editor.do("changeAndUndo", "RecapTraceVideo", {"bank_frames": 2})
    widget.page.wait_for_function("(element) => !element.isConnected", arg=before)
    expect(widget.slider).to_have_value("25")


def test_it_stacks_its_views_when_the_node_is_dragged_narrow(widget):
    video = widget.root.locator("video")
    widget.editor.do("lookAt", NODE, 0.7)
    assert widget.bank.bounding_box()["x"] > video.bounding_box()["x"] + video.bounding_box()["width"]
    x, y = widget.editor.do("corner", NODE)
    widget.page.mouse.move(x, y)
    widget.page.mouse.down()
    widget.page.mouse.move(440, y + 60, steps=3)
    widget.page.mouse.up()
    expect(widget.held).to_be_hidden()
    whole, top, bottom = (part.bounding_box() for part in (widget.root, video, widget.bank))
    assert bottom["y"] > top["y"] + top["height"]
    assert top["width"] / top["height"] == pytest.approx(COLS / ROWS, abs=0.02)
    plots = widget.root.locator(".recap-plots").bounding_box()
    assert plots["y"] + plots["height"] <= whole["y"] + whole["height"]
