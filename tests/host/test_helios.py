"""The Helios nodes in a real ComfyUI."""

import pytest

from recap_core.generate import generate
from recap_core.job import FlowSpec, ModelSpec, ScorerSpec, VideoSpec, build_request, load_models
from recap_core.presets import HELIOS
from recap_core.request import Prompt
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
    size = {"seconds": 3, "width": 64, "height": 64, "seed": 240}
    return {
        "load": server.node("RecapLoadHelios", offload="on"),
        "text": server.node("ProbeConditioning", name="prompt.0"),
        "sampler": server.node("RecapHeliosSampler", helios=["load", 0], positive=["text", 0], flow="dis", **size),
        "save": server.node("SaveVideo", video=["sampler", 0]),
    }


def test_after_a_cancel_it_makes_the_cores_video_and_feeds_the_visualizer(server, graph, tmp_path):
    assert server.run(change(graph, "sampler", seconds=600), cancel_at=1).interrupted
    (kept,) = (server.base / "output/recap").glob("*_seed240.partial.mp4")

    visualizer = server.node("RecapBankVisualizer", video=["sampler", 0], trace=["sampler", 1])
    run = server.run(graph | {"bank": visualizer, "mosaic": server.node("PreviewImage", images=["bank", 1])})
    assert "Reused" in run.outputs["sampler"]["recap_text"][0] and server.saved(run, "mosaic").is_file()

    models = load_models(ModelSpec(HELIOS, server.base / FOLDER, scorer=ScorerSpec(flow=FlowSpec("dis"))))
    generate(models, build_request(VideoSpec(HELIOS, 3, 64, 64, 240), [Prompt(PROMPT)]), tmp_path / "v.mp4")
    assert packets(server.saved(run, "save")) == packets(tmp_path / "v.mp4")
    assert packets(kept)[:33] == packets(tmp_path / "v.mp4")[:33]


def test_a_timeline_is_refused(server, graph):
    late = server.node("RecapTimeline", clip=["clip", 0], timeline="prompt.0\n0:01 prompt.1")
    with pytest.raises(NodeError, match="not a timeline"):
        server.run(graph | {"clip": server.node("ProbeClip"), "text": late})


def test_only_listed_helios_folders_load(server, graph):
    schema = server.get("/object_info/RecapLoadHelios")["RecapLoadHelios"]["input"]["required"]
    assert schema["folder"][1]["options"] == ["Helios-Distilled"]
    with pytest.raises(NodeError, match=r"value_not_in_list|no Helios folder"):
        server.run(change(graph, "load", folder=str(server.base / FOLDER)))
