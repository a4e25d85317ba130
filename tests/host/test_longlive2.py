"""LongLive 2.0 through the same five nodes."""

import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from recap_core.generate import generate
from recap_core.memory import MemorySettings
from recap_core.model.load import build_transformer
from recap_core.request import Models
from recap_core.vae.wan import to_vae_scale
from recap_core.video.reader import VideoReader
from tests import golden_cases as golden
from tests.host.server import NodeError
from tests.host.test_sampler import latents
from tests.host.workflows import as_graph, change, find, read_template
from tests.longlive2 import cases

pytestmark = pytest.mark.host


@pytest.fixture
def graph(graph):
    graph = change(graph, "loader", checkpoint="model_bf16.pt", backbone="longlive-2")
    return change(change(graph, "vae", vae_name="wan2.2_vae.safetensors"), "sampler", width=96, height=64)


def baseline(graph, name):
    return change(graph, "sampler", model=["loader", 0], seconds=cases.at(cases.CASES[name]["latent_frames"]))


def test_shots_from_a_timeline(server, graph):
    name, lines = "l_longlive2_shots", []
    for number, prompt in enumerate(cases.prompts(name)):
        lines.append(f"{prompt.seconds:.3f}s {'scene: ' * prompt.scene}view{number}")
        for words, embeds in (("", prompt.embeds), ("The scene transitions. ", prompt.announced)):
            if embeds is not None:
                save_file({"prompt_embeds": embeds}, server.file(f"input/{words}view{number}.safetensors"))
    graph["clip"] = server.node("ProbeClip")
    graph["text"] = server.node("RecapTimeline", clip=["clip", 0], timeline="\n".join(lines))
    assert golden.distance(latents(server, baseline(graph, name)), cases.expected(name)) < golden.TOLERANCE


def test_a_start_image_with_a_stock_loader(server, graph):
    name = "m_longlive2_i2v"
    stored = {"latent_tensor": to_vae_scale(cases.given(name))[None], "latent_format_version_0": torch.empty(0)}
    save_file(stored, server.file("input/held.latent"))
    save_file(golden.weights(cases.SHAPE), server.file("models/diffusion_models/repackaged.safetensors"))
    graph["loader"] = server.node("UNETLoader", unet_name="repackaged.safetensors")
    graph["latent"] = server.node("LoadLatent", latent="held.latent")
    graph["start"] = server.node("RecapStartFromLatent", latent=["latent", 0])
    graph = change(baseline(graph, name), "sampler", start=["start", 0], backbone="longlive-2")
    assert golden.distance(latents(server, graph), cases.expected(name)) < golden.TOLERANCE


@pytest.mark.parametrize(
    ("node", "inputs", "message"),
    [
        ("vae", {"vae_name": "wan_2.1_vae.safetensors"}, "Use wan2.2_vae.safetensors"),
        ("loader", {"backbone": "causal-forcing"}, "such as longlive-2"),
        ("sampler", {"backbone": "self-forcing"}, "48 latent channels, and self-forcing has 16"),
        ("sampler", {"height": 48}, "multiples of 32"),
    ],
)
def test_refusal(server, graph, node, inputs, message):
    with pytest.raises(NodeError, match=message):
        server.run(change(graph, node, **inputs))


def test_the_template_makes_a_video_that_the_visualizer_marks(server):
    graph = as_graph(server, read_template("720p with LongLive 2"))
    (sampler,), (clip,), (text,) = (
        find(graph, k) for k in ("RecapAutoregressiveSampler", "CLIPLoader", "RecapTimeline")
    )
    graph[clip] = server.node("ProbeSeededEncoder")
    graph["shown"] = server.node("RecapBankVisualizer", video=[sampler, 0], trace=[sampler, 2])
    graph["marked"] = server.node("SaveVideo", video=["shown", 0])
    graph = change(change(graph, text, timeline="a fox\n1s scene: a stream"), sampler, seconds=3, width=128, height=128)
    run = server.run(graph)
    for video in (VideoReader(server.saved(run, node)) for node in (sampler, "marked")):
        assert (video.fps, video.frame_count, video.width, video.height) == (24, 72, 128, 128)


def test_a_longer_video_reuses_a_shorter_one_and_is_exported_and_restyled(server, graph):
    save_file(cases.vae_weights(), server.file("models/vae/narrow.safetensors"))
    graph["vae"] = server.node("ProbeNarrowVae22", vae_name="narrow.safetensors")
    server.run(change(graph, "sampler", seconds=2.5))
    graph = change(graph, "sampler", seconds=4)
    graph["notes"] = server.node("PreviewAny", source=["sampler", 4])
    graph["export"] = server.node("RecapUpscaleInterpolate", run=["sampler", 3], vae=["vae", 0], filename_prefix="film")
    graph["again"] = change(graph, "sampler", source=["sampler", 0], seconds=0, width=0, height=0)["sampler"]
    run = server.run(graph)
    assert "Reused 2.5 s of 4.0 s" in run.outputs["notes"]["text"][0]
    for video in (VideoReader(server.saved(run, node)) for node in ("sampler", "export", "again")):
        assert (video.fps, video.frame_count, video.width, video.height) == (24, 96, 96, 64)

    models = replace(cases.small_models(), transformer=golden.transformer(shape=cases.SHAPE))
    fresh = generate(models, cases.request("k_longlive2", pictures=96, memory=MemorySettings())).latents
    assert golden.distance(latents(server, graph), fresh) < golden.TOLERANCE


def test_nvfp4_in_the_hosts_format_runs_through_the_hosts_loader(server, graph):
    kitchen = pytest.importorskip("comfy_kitchen")
    stored, meant, layers = dict(golden.weights(cases.SHAPE)), dict(golden.weights(cases.SHAPE)), {}
    for key, weight in golden.weights(cases.SHAPE).items():
        if key.startswith("blocks.") and weight.ndim == 2:
            scale = weight.abs().max() / (448 * 6)  # the largest numbers of fp8 and of fp4
            stored[key], stored[f"{key}_scale"] = kitchen.quantize_nvfp4(weight, scale)
            stored[f"{key}_scale_2"], layers[key.removesuffix(".weight")] = scale, {"format": "nvfp4"}
            meant[key] = kitchen.dequantize_nvfp4(stored[key], scale, stored[f"{key}_scale"], torch.float32)
    path = server.file("models/diffusion_models/nvfp4.safetensors")
    save_file(stored, path, {"_quantization_metadata": json.dumps({"layers": layers})})
    graph = change(graph, "sampler", model=["loader", 0], seconds=2, backbone="longlive-2")
    with pytest.raises(NodeError, match="NVFP4 weights, which only ComfyUI's Load Diffusion Model runs"):
        server.run(change(graph, "loader", checkpoint=path.name))

    graph["loader"] = server.node("UNETLoader", unet_name=path.name)
    models = Models(build_transformer(meant, golden.CPU, torch.float32))
    expected = generate(models, cases.request("k_longlive2", pictures=48)).latents
    assert golden.distance(latents(server, graph), expected) < golden.TOLERANCE
