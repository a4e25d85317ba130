"""The Helios nodes in a real ComfyUI."""

import pytest
import torch

from recap_core.helios.generate import generate
from recap_core.helios.model import DISTILLED, Helios
from recap_core.helios.request import HeliosRequest
from recap_core.novelty.flow import dis
from recap_core.novelty.scorer import FlowScorer, NoveltySettings
from tests import golden_cases as golden
from tests.host.server import NodeError
from tests.host.workflows import change
from tests.numbered_videos import packets
from tests.small_helios import stock_pipeline

pytestmark = pytest.mark.host

FOLDER = "models/diffusers/Helios-Distilled"
PROMPT = golden.embeds("prompt.0", 11)


@pytest.fixture(scope="module")
def graph(server):
    stock_pipeline(text_dim=PROMPT.shape[-1]).save_pretrained(server.file(FOLDER))
    server.file("models/diffusers/other/model_index.json").write_text('{"_class_name": "WanPipeline"}')
    size = {"seconds": 2, "width": 64, "height": 64}
    return {
        "load": server.node("RecapLoadHelios", offload="on"),
        "text": server.node("ProbeConditioning", name="prompt.0"),
        "sampler": server.node("RecapHeliosSampler", helios=["load", 0], positive=["text", 0], flow="dis", **size),
        "save": server.node("SaveVideo", video=["sampler", 0]),
    }


def test_after_a_cancel_it_makes_the_cores_video_and_feeds_the_visualizer(server, graph, tmp_path):
    assert server.run(change(graph, "sampler", seconds=600), cancel_at=12).interrupted  # the first block's end

    visualizer = server.node("RecapBankVisualizer", video=["sampler", 0], trace=["sampler", 1])
    run = server.run(graph | {"bank": visualizer, "mosaic": server.node("PreviewImage", images=["bank", 1])})
    assert [step for step in run.progress if step[0] == "sampler"][-1] == ("sampler", 18, 18)
    assert server.saved(run, "mosaic").is_file()

    helios = Helios(server.base / FOLDER, torch.float32)
    request = HeliosRequest(DISTILLED, PROMPT, pictures=48, width=64, height=64)
    generate(helios, request, tmp_path / "v.mp4", torch.device("cpu"), FlowScorer(dis, NoveltySettings()))
    assert packets(server.saved(run, "save")) == packets(tmp_path / "v.mp4")
    (kept,) = (server.base / "output").glob("helios*")
    assert kept.name == "helios_seed0.partial.mp4" and packets(kept)[:33] == packets(tmp_path / "v.mp4")[:33]


def test_a_timeline_is_refused_even_with_one_line(server, graph):
    late = server.node("RecapTimeline", clip=["clip", 0], timeline="0:01 prompt.0")
    with pytest.raises(NodeError, match="not a timeline"):
        server.run(graph | {"clip": server.node("ProbeClip"), "text": late})


def test_only_listed_helios_folders_load(server, graph):
    schema = server.get("/object_info/RecapLoadHelios")["RecapLoadHelios"]["input"]["required"]
    assert schema["folder"][1]["options"] == ["Helios-Distilled"]
    with pytest.raises(NodeError, match=r"value_not_in_list|no Helios folder"):
        server.run(change(graph, "load", folder=str(server.base / FOLDER)))
