"""Bad input through the nodes: what it is told, when, and that nothing is left behind."""

import pytest
import torch
from safetensors.torch import load_file, save_file

from recap_core.novelty.flow import RAFT_FILE
from tests import golden_cases as golden
from tests import small_models
from tests.host.server import NodeError
from tests.host.workflows import change

pytestmark = pytest.mark.host


@pytest.mark.parametrize(
    ("kind", "inputs", "message"),
    [
        ("RecapAutoregressiveSampler", {"width": 833, "height": 481}, "Use 832x480"),
        ("RecapAutoregressiveSampler", {"width": 8192}, "between 16 and 4096"),
        ("RecapHeliosSampler", {"width": 833}, "multiples of 64"),
        ("RecapTimeline", {"timeline": "A fox\n0:75 runs"}, "Line 2 of the timeline"),
        ("RecapPromptAt", {"time": "soon"}, "is not a time"),
        ("RecapContinueRun", {"branch_at": "../x"}, "is not a time"),
        ("RecapSeeds", {"seeds": "<b>"}, "is not a seed"),
        ("RecapEvaluate", {"box": "1,2,3"}, "A box is"),
        ("RecapEvaluate", {"reappearance": "3-9"}, "two windows"),
        ("RecapSaveRun", {"name": "x" * 300}, "at most 200 bytes"),
        ("RecapSaveRun", {"name": "a\nb"}, "one line"),
        ("RecapSaveRun", {"name": ".run"}, "is not the name of a run"),
    ],
)
def test_a_typo_is_refused_when_the_graph_is_queued(server, kind, inputs, message):
    graph = {"node": server.node(kind, **inputs), "probe": server.node("ProbeSave", value=["node", 0], name="x")}
    if kind == "RecapSaveRun":
        del graph["probe"]
    with pytest.raises(NodeError, match=f"custom_validation_failed.*{message}"):
        server.post("/prompt", {"prompt": graph})


@pytest.fixture(scope="module")
def bad_files(server):
    def with_nan(weights, key):
        return weights | {key: weights[key] * torch.nan}

    raft = torch.load(server.file(f"models/optical_flow/{RAFT_FILE}"))
    files = {
        "models/diffusion_models/nan": with_nan(golden.weights(small_models.SLIM), "blocks.1.ffn.2.bias"),
        "models/diffusion_models/vae": load_file(server.file("models/vae/wan_2.1_vae.safetensors")),
        "models/vae/nan": with_nan(small_models.vae_weights(), "decoder.head.2.bias"),
        "models/optical_flow/nan": with_nan(raft, "update_block.flow_head.conv2.bias"),
        "input/clip": {"prompt_embeds": torch.ones(77, 768)},
        "input/flux": {"prompt_embeds": golden.embeds(), "pooled_output": torch.ones(1, 768)},
    }
    for name, tensors in files.items():
        save_file(tensors, server.file(f"{name}.safetensors"))


@pytest.mark.parametrize(
    ("node", "inputs", "message"),
    [
        ("loader", {"checkpoint": "vae.safetensors"}, "is a VAE, not a backbone"),
        ("loader", {"checkpoint": "nan.safetensors"}, "The backbone gave NaN or infinity in block 1"),
        ("vae", {"vae_name": "nan.safetensors"}, "The VAE gave NaN or infinity in block 1"),
        ("vae", {"vae_name": "pixel_space"}, "not a Wan 2.1 VAE"),
        ("bank", {"flow": "nan.safetensors"}, "holds NaN or infinity"),
        ("sink", {"strength": float("nan")}, "not nan"),
        ("text", {"name": "clip"}, "Use the UMT5-XXL"),
        ("text", {"name": "flux"}, "Flux or SD3"),
        ("sampler", {"window": 2}, "Use at least 4"),
        ("sampler", {"width": 4096, "height": 4096, "seconds": 3600, "window": 256}, "This video needs .* GB"),
    ],
)
def test_the_cause_is_named_and_nothing_is_left(server, graph, bad_files, node, inputs, message):
    def files():
        return {path for folder in ("output", "temp") for path in (server.base / folder).rglob("*.*")}

    before = files()
    with pytest.raises(NodeError, match=message):
        server.value(change(graph, node, **inputs), ["sampler", 1])
    assert files() <= before


TEXT = ["text", 0]
WAN_VIDEO = {"positive": TEXT, "negative": TEXT, "vae": ["vae", 0], "width": 16, "height": 16, "length": 1}


@pytest.mark.parametrize(
    ("kind", "inputs", "message"),
    [
        ("WanImageToVideo", WAN_VIDEO | {"start_image": ["still", 0]}, "an image.*Start From"),
        ("ConditioningSetArea", {"conditioning": TEXT}, "an area"),
        ("ConditioningSetTimestepRange", {"conditioning": TEXT, "end": 0.5}, "a timestep range"),
    ],
)
def test_conditioning_that_would_be_ignored_is_refused(server, graph, kind, inputs, message):
    graph |= {"still": server.node("EmptyImage", width=16, height=16), "extra": server.node(kind, **inputs)}
    with pytest.raises(NodeError, match=f"carries {message}"):
        server.value(change(graph, "sampler", positive=["extra", 0]), ["sampler", 1])
