"""Timelines, starts, runs and seeds inside a real ComfyUI."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from recap_core.generate import generate
from recap_core.memory import MemorySettings
from recap_core.request import Models, Prompt
from recap_core.start import build_encoder, start_from
from recap_core.vae.wan import to_model_scale
from recap_core.video.stills import read_frames
from recap_core.video.writer import VideoWriter
from tests import golden_cases as golden
from tests import small_models
from tests.host.server import NodeError
from tests.host.workflows import change

pytestmark = pytest.mark.host

REQUEST = small_models.request(width=80, seed=7, pictures=21, memory=MemorySettings(bank_frames=0))


@pytest.fixture
def short(graph):
    """Two blocks, with the sink alone: the graph of `REQUEST`."""
    return change(graph, "sampler", model=["sink", 0], seconds=21 / 16)


def latents(server, graph):
    return to_model_scale(server.value(graph, ["sampler", 1])[0])


def continued(server, graph, name, **inputs):
    graph = graph | {"load": server.node("RecapLoadRun", name=name)}
    graph["continue"] = server.node("RecapContinueRun", run=["load", 0])
    return change(graph, "sampler", start=["continue", 0], **inputs)


def test_a_typed_timeline_equals_a_chained_one_and_the_cores(server, short):
    graph = change(short, "sampler", positive=["timeline", 0])
    graph["clip"] = server.node("ProbeClip")
    graph["timeline"] = server.node("RecapTimeline", clip=["clip", 0], timeline="prompt.0\r\n\r\n0.5s cut: prompt.1")
    typed = latents(server, graph)
    prompts = (Prompt(golden.embeds()), Prompt(golden.embeds("prompt.1", 7), golden.at(3), cut=True))
    expected = generate(Models(golden.transformer()), replace(REQUEST, prompts=prompts)).latents
    assert golden.distance(typed, expected) < golden.TOLERANCE

    said = server.run(graph | {"notes": server.node("PreviewAny", source=["sampler", 4])}).outputs["notes"]["text"]
    assert said[0].splitlines()[-1] == "Line 3 of the timeline cuts in at 0:00.56."
    preview = server.run(change(graph, "timeline", timeline="prompt.0\n0:12 prompt.1")).outputs["sampler"]
    assert "The video ends at 0:01.31, before line 2 of the timeline." in preview["recap_text"][0]

    graph["later"] = server.node("ProbeConditioning", name="prompt.1")
    graph["timeline"] = server.node("RecapPromptAt", earlier=["text", 0], prompt=["later", 0], time="0:00.5", cut=True)
    assert torch.equal(latents(server, graph), typed)


def test_starts_equal_the_cores(server, short):
    draw = np.random.default_rng(0)
    image = draw.integers(0, 256, (70, 90, 4), np.uint8)
    Image.fromarray(image).save(server.file("input/start.png"))
    with VideoWriter(server.file("input/start.mp4"), 90, 70, fps=24) as writer:
        writer.write(draw.integers(0, 256, (18, 70, 90, 3), np.uint8))
    encoder = build_encoder(small_models.vae_weights(), golden.CPU, torch.float32)
    graph = change(short, "sampler", start=["start", 0])
    graph |= {"png": server.node("LoadImage", image="start.png"), "mp4": server.node("LoadVideo", file="start.mp4")}
    starts = {
        "start.png": server.node("RecapStartFromPicture", image=["png", 0], transparency=["png", 1]),
        "start.mp4": server.node("RecapStartFromVideo", video=["mp4", 0]),
    }
    for name, start in starts.items():
        request = start_from(REQUEST, read_frames(server.file(f"input/{name}")), encoder)
        expected = generate(Models(golden.transformer()), request).latents
        assert golden.distance(latents(server, graph | {"start": start}), expected) < golden.TOLERANCE

    graph |= {"first": short["sampler"], "start": server.node("RecapStartFromLatent", latent=["first", 1])}
    found = latents(server, change(graph, "sampler", seconds=33 / 16))
    assert golden.distance(found, golden.expected("d_reinforced_sink")[:, :9]) < golden.TOLERANCE


def test_a_saved_run_refuses_a_stock_lora_and_is_never_replaced(server, short):
    graph = short | {"keep": server.node("RecapSaveRun", run=["sampler", 3], name="film/take")}
    names = [server.run(change(graph, "sampler", seed=seed)).outputs["keep"]["recap_text"] for seed in (7, 8)]
    assert names == [["Saved as film/take.run"], ["Saved as film/take-2.run"]]
    graph = continued(server, short, "film/take.run", seconds=33 / 16)
    assert golden.distance(latents(server, graph), golden.expected("d_reinforced_sink")[:, :9]) < golden.TOLERANCE

    path = server.file("models/loras/other.safetensors")
    save_file({k.replace("base_model.model", "diffusion_model"): v for k, v in golden.lora(8).items()}, path)
    graph["lora"] = server.node("LoraLoaderModelOnly", model=["sink", 0], lora_name=path.name, strength_model=0.1)
    with pytest.raises(NodeError, match=r"take\.run was made with another model"):
        latents(server, change(graph, "sampler", model=["lora", 0]))


def test_names_stay_inside_the_runs_folder(server, short):
    for name in ("../out", "a/../../out", "..\\out", str(server.base / "out"), "C:out", ""):
        with pytest.raises(NodeError, match="is not the name of a run"):
            server.run(short | {"keep": server.node("RecapSaveRun", run=["sampler", 3], name=name)})
    with pytest.raises(NodeError, match="not in"):
        latents(server, continued(server, short, "../../input"))


def test_one_shot_is_made_again_with_the_samplers_seed(server, short):
    graph = change(short, "sampler", positive=["timeline", 0], seconds=33 / 16, seed=90)
    graph["clip"] = server.node("ProbeClip")
    graph["timeline"] = server.node(
        "RecapTimeline", clip=["clip", 0], timeline="prompt.0\n0.5s cut: prompt.1\n1.3s cut: prompt.0"
    )
    first = latents(server, graph)
    graph["retake"] = server.node("RecapContinueRun", run=["sampler", 3], branch_at="0:01", one_shot=True)
    graph["again"] = change(short, "sampler", start=["retake", 0], seconds=0, width=0, height=0, seed=91)["sampler"]
    del graph["again"]["inputs"]["positive"]
    again = to_model_scale(server.value(graph, ["again", 1])[0])
    assert list(map(torch.equal, again.split(3, 1), first.split(3, 1))) == [True, False, True]
