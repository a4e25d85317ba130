"""How the templates open, and the main one queued as shipped but for its text nodes and its size."""

import pytest

from recap_core.video.reader import VideoReader
from tests.host.workflows import TEMPLATES, as_graph, change, find, read_template, without_text_encoder

pytestmark = pytest.mark.host


def test_a_minute_from_text_saves_a_video(server):
    graph = without_text_encoder(server, as_graph(server, read_template("A minute from text")))
    (sampler,) = find(graph, "RecapAutoregressiveSampler")
    assert [graph[sampler]["inputs"][name] for name in ("seconds", "width", "height")] == [60, 832, 480]

    run = server.run(change(graph, sampler, seconds=1.25, width=96, height=64))
    frames = list(VideoReader(server.saved(run, sampler)))
    assert len(frames) == 20 and frames[0].shape == (64, 96, 3)
    assert min(frame.std() for frame in frames) > 5


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_opens_large_enough_to_read_and_within_a_1600x900_window(name):
    workflow = read_template(name)
    view = workflow["extra"]["ds"]
    assert view["scale"] >= 0.8
    for node in (node for node in workflow["nodes"] if node["type"] != "RecapEvaluate"):
        for at, size, offset, window in zip(node["pos"], node["size"], view["offset"], (1600, 900), strict=True):
            assert 60 < (at + offset) * view["scale"] < window - size * view["scale"], node["type"]
