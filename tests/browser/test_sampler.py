"""What the sampler and the run nodes show."""

import re
import uuid
from itertools import count

import pytest

from recap_core.video.reader import VideoReader
from tests.browser.editor import expect

pytestmark = pytest.mark.host

SEEDS = count(500)
SAMPLER = "RecapAutoregressiveSampler"
PLAYS = "() => [...document.querySelectorAll('.recap-sampler video')].some((video) => %s)"


@pytest.fixture
def view(editor, request):
    """The main template, with a seed that no other test or page has run."""
    editor.open_template("A minute from text", request.node.originalname[:30])
    editor.do("set", "RecapNoveltyBank", {"flow": "dis"})
    editor.do("set", SAMPLER, {"seed": next(SEEDS), "width": 32, "height": 32})
    editor.do("lookAt", SAMPLER, 0.5)
    editor.do("commit")
    return editor.page.locator(".recap-sampler:visible")


def shown_file(editor, view):
    return editor.server.base / "output" / view.locator("header").text_content()


def test_it_plays_while_it_grows_finishes_when_asked_and_outlasts_a_reload(editor, view):
    editor.do("set", SAMPLER, {"seconds": 3600})
    editor.do("remove", "RecapBankVisualizer")
    editor.do("commit")
    editor.do("watchPlayers")
    editor.do("press")
    editor.page.wait_for_function(PLAYS % "video.duration > 1 && video.currentTime > 1", polling=100)
    expect(view.get_by_role("status")).to_contain_text("s of 3600.0 s")
    *ended, _ = editor.page.evaluate("actions.players.map((video) => video.playedThrough)")
    assert all(ended), "a block cut the playback short"

    view.get_by_role("button", name="Finish here").click()
    expect(view).to_contain_text(re.compile(r"_seed\d+\.mp4Finished early"))
    seconds = VideoReader(shown_file(editor, view)).frame_count / 16
    editor.load()
    expect(view).to_contain_text("Finished early")
    editor.page.wait_for_function(PLAYS % f"Math.abs(video.duration - {seconds}) < 0.01")


def test_a_cancel_leaves_the_part_that_was_made_and_then_the_whole_video(editor, view):
    editor.do("set", SAMPLER, {"seconds": 3600})
    editor.do("press")
    expect(view.get_by_role("status")).to_have_text(re.compile(r"^[1-9]"))
    editor.do("command", "Comfy.Interrupt")
    expect(view.locator("header")).to_contain_text(".partial.mp4")
    editor.page.wait_for_function(PLAYS % "video.duration > 1")

    editor.do("set", SAMPLER, {"seconds": 1.25})
    editor.do("add", "ProbeCancel", [0, -200], {"video": SAMPLER})
    editor.do("wire", "RecapBankVisualizer", {"video": "ProbeCancel"})
    assert editor.do("pressUntil", "execution_interrupted")["node_type"] == "RecapBankVisualizer"
    expect(view).to_contain_text("Reused 1.2 s of 1.2 s")
    assert VideoReader(shown_file(editor, view)).frame_count == 20
    editor.page.wait_for_function(PLAYS % "video.duration === 1.25")


def test_a_run_shows_as_text_where_it_is_saved_and_as_soon_as_it_is_chosen(editor, view):
    words, seed = "<b>a fox</b>", editor.do("get", SAMPLER, "seed")
    editor.do("set", "CLIPTextEncode", {"text": words})
    editor.do("remove", "RecapBankVisualizer")
    editor.do("add", "RecapSaveRun", [1300, 30], {"run": [SAMPLER, 3]})
    editor.do("set", "RecapSaveRun", {"name": f"fox{seed}"})
    editor.server.file(f"output/runs/fox{seed}.run/taken").touch()
    editor.queue()
    saved, chosen = (editor.page.locator(".recap-run:visible").nth(at) for at in (0, 1))
    expect(saved).to_have_text(re.compile(rf"^Saved as fox{seed}.+\.run$"))

    editor.do("add", "RecapLoadRun", [1300, 300])
    editor.do("choose", "RecapLoadRun", "name", saved.text_content().removeprefix("Saved as "))
    expect(chosen).to_have_text(f"1.2 s of 1.2 s made, 32x32, self-forcing, seed {seed} {words}")
    editor.do("choose", "RecapLoadRun", "name", "../recap")
    expect(chosen).to_contain_text("is not the name of a run")


def test_a_new_sampler_keeps_its_seed(editor):
    editor.open_blank("Seeds")
    for kind in (SAMPLER, "RecapHeliosSampler"):
        editor.do("add", kind, [400, 0])
        assert editor.do("get", kind, "control_after_generate") == "fixed"


def test_a_run_that_is_all_cached_shows_its_video_in_a_new_tab(editor, view):
    editor.queue()
    editor.do("open", editor.do("workflow") | {"id": str(uuid.uuid4())}, "Cached")
    expect(view).to_contain_text("The video plays here")
    editor.queue()
    expect(view).to_contain_text(f"_seed{editor.do('get', SAMPLER, 'seed')}.mp4")
