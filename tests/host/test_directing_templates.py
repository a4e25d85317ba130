"""The directing templates, queued as shipped but for their text, length and size."""

import numpy as np
import pytest
import torch
from PIL import Image

from recap_core.runs import Run
from recap_core.timeline import parse_timeline
from recap_core.video.writer import VideoWriter
from tests.host.server import NodeError
from tests.host.workflows import as_graph, change, find, read_template, without_text_encoder

pytestmark = pytest.mark.host


def small(server, name, seconds=0.5):
    graph = without_text_encoder(server, as_graph(server, read_template(name)))
    for sampler in find(graph, "RecapAutoregressiveSampler"):
        graph = change(graph, sampler, seconds=seconds, width=64, height=48)
    return change(graph, *find(graph, "RecapNoveltyBank"), flow="dis")


def notes(server, graph):
    return server.run(graph).outputs[find(graph, "RecapAutoregressiveSampler")[0]]["recap_text"][0]


def latest_run(server):
    return Run.load(max((server.base / "output/runs/auto").iterdir(), key=lambda path: path.stat().st_mtime_ns))


@pytest.fixture
def example(server):
    """An image whose top left patch is painted in the mask editor, which stores that as transparency."""
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 4), np.uint8)
    image[..., 3], image[:16, :16, 3] = 255, 0
    Image.fromarray(image).save(server.file("input/example.png"))
    return image


def test_direct_with_a_timeline(server):
    graph = small(server, "Direct with a timeline", seconds=1)
    (timeline,) = find(graph, "RecapTimeline")
    assert [cue.seconds for cue in parse_timeline(graph[timeline]["inputs"]["timeline"])] == [0, 15, 30, 42]
    graph = change(graph, timeline, clip=["clip", 0], timeline="prompt.0\n0.5s prompt.1")
    assert "takes over at 0:00.56" in notes(server, graph | {"clip": server.node("ProbeClip")})


def test_start_from_an_image(server, example):
    assert "not trained to start" in notes(server, small(server, "Start from a picture", seconds=1))


def test_pin_a_character(server, example):
    assert "Patches pinned in the bank: 1." in notes(server, small(server, "Pin a character"))
    assert np.array_equal(latest_run(server).pins[0].tiles[0], example[:16, :16, :3])


def test_a_start_clip_can_be_cut_at_both_ends(server):
    frames = np.random.default_rng(0).integers(0, 256, (48, 48, 64, 3), np.uint8)
    with VideoWriter(server.file("input/three seconds.mp4"), 64, 48) as writer:
        writer.write(frames)
    graph = small(server, "Start from a picture", seconds=1)
    (start,), (sampler,) = find(graph, "RecapStartFromPicture"), find(graph, "RecapAutoregressiveSampler")
    graph["clip"] = server.node("LoadVideo", file="three seconds.mp4")
    graph["frames"] = server.node("RecapVideoFrames", video=["clip", 0], start=16, count=12)
    expected = server.value(graph | {start: server.node("RecapStartFromPicture", image=["frames", 0])}, [sampler, 1])

    graph[start] = server.node("RecapStartFromVideo", video=["clip", 0], begin="0:01", end="1.75s")
    assert torch.equal(server.value(graph, [sampler, 1]), expected)
    for times, message in [(("", ""), "lasts 3 s, which is longer"), (("4", ""), "lasts 3.00 s"), (("", "x"), "end: ")]:
        with pytest.raises(NodeError, match=message):
            server.run(change(graph, start, begin=times[0], end=times[1]))
