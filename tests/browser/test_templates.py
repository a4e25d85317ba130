"""Every shipped template, through the real frontend."""

import pytest

from recap_core.video.reader import VideoReader
from tests.browser.editor import SHAPES, expect
from tests.host.server import PACK
from tests.host.workflows import TEMPLATES

pytestmark = pytest.mark.host

VISUALIZER = "RecapBankVisualizer"
SAVERS = ("RecapAutoregressiveSampler", "RecapUpscaleInterpolate")


def saved_videos(editor, outputs):
    files = (file for output in outputs.values() for file in output.get("images") or output.get("recap_video", ()))
    paths = (editor.server.base / file["type"] / file["subfolder"] / file["filename"] for file in files)
    return [path for path in paths if path.suffix == ".mp4"]


def contents(paths):
    return [b"".join(frame.tobytes() for frame in VideoReader(path)) for path in paths]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_runs_covers_nothing_and_reopens_as_it_was_saved(editor, name):
    assert name in editor.server.get("/api/workflow_templates")["recap-forcing"]
    assert (PACK / "workflows" / f"{name}.jpg").is_file()
    editor.open_template(name)
    editor.do("fit")
    prompt, outputs = editor.do("prompt"), editor.queue()
    kinds = [node["class_type"] for node in prompt.values()]
    videos = saved_videos(editor, outputs)
    savers = sum(kind in SAVERS for kind in kinds)
    assert len(videos) == savers and savers + kinds.count(VISUALIZER)
    assert all(next(iter(VideoReader(path))).std() > 5 for path in videos)
    players = editor.page.locator(".recap-transport")
    expect(players).to_have_count(kinds.count(VISUALIZER))
    for player in players.all():
        player.locator("input").evaluate("(bar) => ((bar.value = 8), bar.dispatchEvent(new Event('input')))")
        expect(player.locator(".recap-time b")).to_have_text("0:00.5")

    saved = editor.do("workflow")
    for shape in SHAPES:
        editor.do("showEverywhere", shape, outputs)
        shown = f"actions.playersOf('{shape}.mp4') >= {savers + kinds.count('LoadVideo')}"
        editor.page.wait_for_function(shown, polling=100)
        assert not editor.do("overlaps"), shape

    editor.do("open", saved, f"{name}, reopened")
    assert editor.do("prompt") == prompt


def test_a_saved_video_dropped_on_a_fresh_page_makes_the_same_video(editor):
    editor.open_template("A minute from text")
    editor.do("set", "RecapAutoregressiveSampler", {"seed": 31})
    prompt, (first,) = editor.do("prompt"), saved_videos(editor, editor.queue())

    editor.do("set", "RecapAutoregressiveSampler", {"seed": 32})  # which also clears the host's cache
    other = saved_videos(editor, editor.queue())
    editor.load()
    editor.open_blank("Drop")
    editor.do("lookAt", "LoadVideo", 0.3)
    editor.drop(first)
    editor.page.wait_for_function("actions.nodes('RecapAutoregressiveSampler')[0]?.widgets.some((w) => w.value === 31)")
    assert editor.do("prompt") == prompt
    assert contents(saved_videos(editor, editor.queue())) == contents([first]) != contents(other)
