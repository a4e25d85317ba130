"""What nodes show after a run, and how long it lasts."""

import re
import shutil

import pytest

from tests.browser.editor import expect

pytestmark = pytest.mark.host


def test_evaluate_video_shows_its_figures_and_a_readable_sheet(editor):
    editor.open_blank("Evaluation")
    editor.do("add", "RecapEvaluate", [400, 0], {"video": "LoadVideo", "baseline": "LoadVideo"})
    editor.do("set", "RecapEvaluate", {"identity_model": "none", "flow": "dis"})
    editor.do("lookAt", "RecapEvaluate", 0.7)
    editor.queue()
    view = editor.page.locator(".recap-evaluation:visible")
    expect(view.get_by_role("row", name="Seconds").locator("td")).to_have_text(["3.0", "3.0"])
    expect(view).to_contain_text("The identity model is switched off.")
    expect(view.locator("img")).to_have_js_property("naturalWidth", 1440)
    assert view.locator("img").evaluate("(image) => image.clientWidth") > 600


def test_the_player_outlasts_a_reload_and_a_restart_and_says_when_its_files_are_gone(editor):
    page, server = editor.page, editor.server
    editor.open_template("Inspect the bank", "Lasting")
    editor.do("set", "RecapTraceVideo", {"flow": "dis"})
    editor.do("lookAt", "RecapBankVisualizer", 0.7)
    editor.do("commit")
    (result,) = (name for output in editor.queue().values() for name in output.get("recap_result", ()))
    view = page.locator(".recap-visualizer:visible")
    expect(view.locator("small")).to_contain_text("of 60 patches")
    held = view.locator("small").text_content()

    page.goto("about:blank")  # an open page would log the lost connection
    server.stop()
    server.start()
    editor.load()
    expect(view.locator("small")).to_have_text(held)
    view.get_by_role("slider").fill("0")
    view.get_by_role("button", name="Play").click()
    expect(view.get_by_role("slider")).not_to_have_value("0")

    shutil.rmtree(server.base / "output" / result)
    editor.load()
    expect(view).to_contain_text("files are gone")
    editor.open_blank("After")
    editor.errors = [error for error in editor.errors if not re.search("404.*report.json", error)]
