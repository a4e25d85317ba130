"""Bank Visualizer and Trace Video in a real server. `tests/browser` has the widget."""

import json

import numpy as np
import pytest

from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter
from tests.host.server import NodeError
from tests.host.workflows import change

pytestmark = pytest.mark.host


def write_arrival(path, fps=16, seconds=3):
    """A still 160x96 scene. After a second, a red square of four patches is there, from row 2 and column 4."""
    scene = np.random.default_rng(0).integers(0, 90, (12, 20, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    frames = np.stack([scene] * (fps * seconds))
    frames[round(1.1 * fps) :, 32:64, 64:96] = (240, 30, 30)
    with VideoWriter(path, 160, 96, fps) as writer:
        writer.write(frames)


def report(server, run):
    (shown,) = run.outputs["show"]["recap_result"]
    return server.base / "output" / shown / "report.mp4"


def inspection(server, fps):
    if not (path := server.file(f"input/arrival{fps}.mp4")).exists():
        write_arrival(path, fps)
    return {
        "load": server.node("LoadVideo", file=f"arrival{fps}.mp4"),
        "trace": server.node("RecapTraceVideo", video=["load", 0], flow="dis", bank_frames=0.25),
        "show": server.node("RecapBankVisualizer", video=["trace", 0], trace=["trace", 1]),
    }


@pytest.mark.parametrize(("fps", "rule"), [(16, "flow"), (30, "flow"), (16, "unseen")])
def test_a_loaded_video_shows_what_arrived_and_when_at_any_rate(server, fps, rule):
    graph = change(inspection(server, fps), "trace", admission=rule)
    facts = json.loads(report(server, server.run(graph)).with_suffix(".json").read_text())
    assert (facts["frames"], facts["fps"], facts["capacity"]) == (48, 16, 15)
    places = {np.unravel_index(patch, (12, 6, 10)) for patch in facts["entries"]["patch"]}
    assert places >= {(5, row, col) for row in (2, 3) for col in (4, 5)}
    assert all(frame == 5 and 1 <= row <= 4 and 3 <= col <= 6 for frame, row, col in places)


def test_the_visualizer_traces_a_video_that_comes_alone_and_plays_it_at_its_own_rate(server):
    graph = {"load": inspection(server, 30)["load"], "show": server.node("RecapBankVisualizer", video=["load", 0])}
    path = report(server, server.run(graph))
    facts, film = json.loads(path.with_suffix(".json").read_text()), VideoReader(path)
    assert (facts["capacity"], facts["frames"], facts["fps"]) == (60, 48, 16)
    assert (film.frame_count, film.fps) == (90, 30)


@pytest.mark.parametrize(("frames", "width", "height"), [(1, 64, 48), (3, 14, 10), (10, 102, 70)])
def test_the_shortest_and_smallest_videos_are_traced(server, frames, width, height):
    name = f"odd{frames}.mp4"
    with VideoWriter(server.file(f"input/{name}"), width, height) as writer:
        writer.write(np.random.default_rng(0).integers(0, 255, (frames, height, width, 3), np.uint8))
    path = report(server, server.run(change(inspection(server, 16), "load", file=name)))
    assert len(list(VideoReader(path))) == frames


def test_a_trace_of_another_video_is_refused_and_leaves_no_files(server):
    graph = change(inspection(server, 30), "show", video=["load", 0])
    before, reports = set(server.base.glob("temp/recap/*")), set(server.base.glob("output/recap_previews/*/*"))
    with pytest.raises(NodeError, match="has 90 frames, but the trace is of one with 45"):
        server.run(graph)
    assert len(set(server.base.glob("temp/recap/*")) - before) <= 1  # Trace Video's own
    assert set(server.base.glob("output/recap_previews/*/*")) == reports


def test_recent_reports_outlive_the_cache_but_do_not_pile_up(server):
    graph = inspection(server, 16)
    paths = [report(server, server.run(change(graph, "trace", bank_frames=1 + n / 10))) for n in range(11)]
    assert [path.parent.exists() for path in paths] == [False] * 3 + [True] * 8


def test_a_deleted_report_is_made_again(server):
    graph = inspection(server, 16)
    report(server, server.run(graph)).unlink()
    assert report(server, server.run(graph)).exists()
