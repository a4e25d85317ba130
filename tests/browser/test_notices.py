"""Errors and notices, where a user sees them."""

import re

import pytest
from playwright.sync_api import Error

from recap_core.novelty.flow import RAFT_FILE, RAFT_URL
from tests.browser.editor import expect

pytestmark = pytest.mark.host


@pytest.fixture
def notices(editor):
    editor.open_blank("Notices")
    yield editor.page.locator(".recap-notices section")
    editor.page.keyboard.press("Escape")  # older frontends open a dialog too
    editor.errors = [error for error in editor.errors if not re.search("PromptExecutionError|400.*/prompt", error)]


@pytest.fixture
def without_raft(editor):
    weights = editor.server.file(f"models/optical_flow/{RAFT_FILE}")
    aside = weights.rename(weights.with_suffix(".aside"))
    editor.server.forget()
    yield
    aside.rename(weights)


def test_an_error_shows_once_with_its_link_and_its_folder(editor, notices, without_raft):
    editor.do("add", "RecapBankVisualizer", [400, 0], {"video": "LoadVideo"})
    for _ in range(2):
        with pytest.raises(Error, match=rf" ComfyUI.models.optical_flow.{RAFT_FILE}"):
            editor.queue()
    expect(notices).to_have_count(1)
    expect(notices).to_contain_text(
        re.compile(r"^Bank Visualizer.* ComfyUI.models.optical_flow.*put Trace Video before")
    )
    expect(notices.get_by_role("link")).to_have_attribute("href", RAFT_URL)
    editor.page.keyboard.press("Escape")
    notices.get_by_role("button", name="Dismiss").click()
    expect(notices).to_have_count(0)


def test_a_typo_is_blamed_on_its_own_input_as_text_until_the_next_run(editor, notices):
    typo = "<img src=x onerror=alert(1)> javascript:alert(2)"
    editor.do("add", "RecapEvaluate", [400, 0], {"video": "LoadVideo"})
    editor.do("set", "RecapEvaluate", {"box": typo, "identity_model": "none", "flow": "dis"})
    with pytest.raises(Error, match="A box is") as refusal:
        editor.queue()
    assert re.findall(r'"input_name":"(\w+)"', str(refusal.value)) == ["box"]
    expect(notices).to_contain_text(typo)
    expect(notices.locator("img, a")).to_have_count(0)

    editor.do("set", "RecapEvaluate", {"box": ""})
    editor.queue()
    expect(notices).to_have_count(0)


def test_notices_of_one_kind_do_not_pile_up(editor, notices):
    for title, message in [("Safe", "first"), ("Other", "second"), ("Safe", "third")]:
        editor.do("announce", "recap.notice", {"title": title, "message": message})
    expect(notices.locator("p")).to_have_text(["second", "third"])
