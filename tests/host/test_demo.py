"""The demo template, which names no model file."""

import pytest
import torch

from recap_core.mini.judge import Sightings
from recap_core.mini.story import Story
from recap_core.video.reader import VideoReader
from tests.host.workflows import as_graph, find, read_template

pytestmark = pytest.mark.host


def test_the_demo_template_shows_the_ball_return_alike_only_with_recap(server):
    graph = as_graph(server, read_template("Demo without downloads"))
    run, verdicts = server.run(graph), {}
    for sampler in find(graph, "RecapAutoregressiveSampler"):
        frames = torch.stack([torch.from_numpy(frame) for frame in VideoReader(server.saved(run, sampler))])
        assert len(frames) == Story().frames
        verdicts[graph[graph[sampler]["inputs"]["model"][0]]["class_type"]] = Story().judge(Sightings.in_frames(frames))
    without, with_recap = verdicts["RecapLoadCausalBackbone"], verdicts["RecapNoveltyBank"]
    assert with_recap.alike and with_recap.gone
    assert without.present and not without.alike


def test_the_hosts_own_vae_class_runs_the_miniatures_vae(server):
    node = server.node
    sizes = {"seconds": 21 / 16, "width": 128, "height": 128}
    graph = {
        "loader": node("RecapLoadCausalBackbone", checkpoint="built-in: mini", backbone="mini"),
        "story": node("RecapDemoStory"),
        "sampler": node(
            "RecapAutoregressiveSampler", model=["loader", 0], positive=["story", 0], vae=["story", 1], **sizes
        ),
        "decode": node("VAEDecode", samples=["sampler", 1], vae=["story", 1]),
        "encode": node("VAEEncode", pixels=["decode", 0], vae=["story", 1]),
    }
    made, again = server.value(graph, ["sampler", 1]), server.value(graph, ["encode", 0])
    assert (again - made).norm() < 0.1 * made.norm()


def test_the_miniature_is_sampled_as_itself_and_says_what_it_is(server):
    graph = {"loader": server.node("RecapLoadCausalBackbone", checkpoint="built-in: mini")}
    graph["story"] = server.node("RecapDemoStory")
    links = {"model": ["loader", 0], "positive": ["story", 0], "vae": ["story", 1]}
    graph["sampler"] = server.node("RecapAutoregressiveSampler", seconds=0.5, **links)
    (said,) = server.run(graph).outputs["sampler"]["recap_text"]
    assert "miniature test model" in said and "128x128" in said
