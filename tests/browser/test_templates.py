"""Every shipped template, through the real frontend."""

import pytest

from recap_core.video.reader import VideoReader
from tests.browser.editor import expect
from tests.host.server import PACK
from tests.host.workflows import TEMPLATES

pytestmark = pytest.mark.host

SAVERS = ("SaveVideo", "RecapUpscaleInterpolate")


def saved_videos(editor, outputs):
    files = (file for output in outputs.values() for file in output.get("images", ()))
    paths = (editor.server.base / file["type"] / file["subfolder"] / file["filename"] for file in files)
    return [path for path in paths if path.suffix == ".mp4"]


def contents(paths):
    return [b"".join(picture.tobytes() for picture in VideoReader(path)) for path in paths]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_runs_and_reopens_as_it_was_saved(editor, name):
    assert name in editor.server.get("/api/workflow_templates")["recap-forcing"]
    assert (PACK / "workflows" / f"{name}.jpg").is_file()
    editor.open_template(name)
    prompt, outputs = editor.do("prompt"), editor.queue()
    videos = saved_videos(editor, outputs)
    assert len(videos) >= sum(node["class_type"] in SAVERS for node in prompt.values()) > 0
    assert all(next(iter(VideoReader(path))).std() > 5 for path in videos)
    players = editor.page.locator(".recap-transport")
    expect(players).to_have_count(sum(node["class_type"] == "RecapBankVisualizer" for node in prompt.values()))
    for player in players.all():
        player.locator("input").evaluate("(bar) => ((bar.value = 8), bar.dispatchEvent(new Event('input')))")
        expect(player.locator(".recap-time b")).to_have_text("0:00.5")

    editor.server.forget()
    editor.do("open", editor.do("workflow"), f"{name}, reopened")
    assert editor.do("prompt") == prompt
    again = saved_videos(editor, editor.queue())
    assert not set(again) & set(videos)
    assert sorted(contents(again)) == sorted(contents(videos))


def test_a_saved_video_dropped_on_a_fresh_page_makes_the_same_video(editor):
    editor.open_template("A minute from text")
    editor.do("set", "RecapAutoregressiveSampler", {"seed": 31})
    prompt, (first,) = editor.do("prompt"), saved_videos(editor, editor.queue())

    editor.do("set", "RecapAutoregressiveSampler", {"seed": 32})  # which also clears the host's cache
    other = saved_videos(editor, editor.queue())
    editor.load()
    editor.drop(first)
    editor.page.wait_for_function("actions.nodes('RecapAutoregressiveSampler')[0]?.widgets.some((w) => w.value === 31)")
    assert editor.do("prompt") == prompt
    assert contents(saved_videos(editor, editor.queue())) == contents([first]) != contents(other)
