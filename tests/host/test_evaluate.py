import json
from pathlib import Path

import pytest

from tests.evaluation_clips import save, save_dino, scene
from tests.host.server import NodeError
from tests.host.workflows import change

pytestmark = pytest.mark.host


@pytest.fixture
def graph(server):
    save(server.file("input/pan.mp4"), scene(32, pan=2))
    save(server.file("input/frozen.mp4"), scene(32))
    videos = {"video": ["pan", 0], "baseline": ["frozen", 0]}
    return {
        "pan": server.node("LoadVideo", file="pan.mp4"),
        "frozen": server.node("LoadVideo", file="frozen.mp4"),
        "evaluate": server.node("RecapEvaluate", identity_model="none", flow="dis", **videos),
        "text": server.node("PreviewAny", source=["evaluate", 1]),
    }


def test_two_videos_are_compared_in_plots_and_text(server, graph):
    run = server.run(graph)
    (text,) = run.outputs["text"]["text"]
    assert ["Moving", "clips", "(approx.)", "100.0%", "0.0%"] in map(str.split, text.splitlines())
    assert "The identity model is switched off." in text
    (shown,) = run.outputs["evaluate"]["recap_result"]
    table = json.loads((server.base / "output" / shown / "figures.json").read_text())
    assert ["Moving clips (approx.)", "100.0%", "0.0%"] in table["rows"]
    plots = server.value(graph, ["evaluate", 0])
    for colour in ([0x00, 0x72, 0xB2], [0xD5, 0x5E, 0x00]):
        assert ((255 * plots[0, -1200:]).round() == plots.new_tensor(colour)).all(-1).sum() > 1000


def test_an_empty_mask_is_refused(server, graph):
    graph["mask"] = server.node("SolidMask", value=0.0)
    graph["evaluate"]["inputs"]["mask"] = ["mask", 0]
    with pytest.raises(NodeError, match="marks nothing"):
        server.run(graph)


def test_a_result_that_lacks_a_model_says_so_and_is_not_cached(server, graph):
    weights = save_dino(server.file("models/dinov2/mended")) / "model.safetensors"
    whole, graph = weights.read_bytes(), change(graph, "evaluate", identity_model="mended")
    weights.write_bytes(whole[:100])
    (notice,) = server.run(graph).notices
    assert notice["message"].startswith(f"{Path('ComfyUI/models/dinov2/mended')} cannot be loaded")

    weights.write_bytes(whole)
    run = server.run(graph)
    assert not run.notices and "cannot be loaded" not in run.outputs["text"]["text"][0]
    assert "evaluate" in server.run(graph).cached
