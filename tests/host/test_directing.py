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
from recap_core.runs import Run
from recap_core.start import build_encoder, start_from
from recap_core.vae.wan import to_model_scale
from recap_core.video.reader import VideoReader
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
    assert said == ["Line 3 of the timeline cuts in at 0:00.56."]
    with pytest.raises(NodeError, match="Line 2 of the timeline would take effect at"):
        latents(server, change(graph, "timeline", timeline="prompt.0\n0:12 prompt.1"))

    graph["later"] = server.node("ProbeConditioning", name="prompt.1")
    graph["timeline"] = server.node("RecapPromptAt", earlier=["text", 0], prompt=["later", 0], time="0:00.5", cut=True)
    assert torch.equal(latents(server, graph), typed)


def test_starts_equal_the_cores(server, short):
    draw = np.random.default_rng(0)
    picture = draw.integers(0, 256, (70, 90, 4), np.uint8)
    Image.fromarray(picture).save(server.file("input/start.png"))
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


def test_a_cancelled_run_plays_and_continues_to_the_same_video(server, graph):
    graph = change(graph, "sampler", seed=61, seconds=600)
    server.run(graph | {"save": server.node("SaveVideo", video=["sampler", 0])}, cancel_at=2)
    (folder,) = (server.base / "output/runs/unfinished").glob("*_seed61.run")
    frames = Run.load(folder).frames
    assert len(list(VideoReader(folder.with_suffix(".partial.mp4")))) == 4 * frames - 3 >= 21
    assert f"blocks are safe in {folder}" in server.log.read_text()

    graph = change(graph, "sampler", seconds=frames / 4 + 0.5)
    assert torch.equal(latents(server, continued(server, graph, f"unfinished/{folder.name}")), latents(server, graph))


def test_a_saved_run_refuses_a_stock_lora_and_is_never_replaced(server, short):
    graph = short | {"keep": server.node("RecapSaveRun", run=["sampler", 3], name="film/take")}
    names = [server.run(change(graph, "sampler", seed=seed)).outputs["keep"]["text"] for seed in (7, 8)]
    assert names == [["film/take.run"], ["film/take-2.run"]]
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


def test_several_seeds_equal_one_at_a_time_and_do_not_pile_up(server, short):
    graph = change(short, "sampler", seconds=0.5) | {"seeds": server.node("RecapSeeds", seeds="71-74")}
    graph["save"] = server.node("SaveVideo", video=["sampler", 0], filename_prefix="seeds/take")
    server.run(change(graph, "sampler", seed=["seeds", 0]))

    def recent():
        folders = (server.base / "output/runs/recent").glob("*_seed7[1-4]*")
        return sorted(int(path.stem.split("seed")[-1][:2]) for path in folders)

    assert recent() == [71, 72, 73, 74]
    assert not list((server.base / "output/runs/unfinished").glob("*_seed7[1-4]*"))
    server.run(change(graph, "sampler", seed=72))
    assert recent() == [72, 73, 74]
    *many, alone = (list(VideoReader(path)) for path in sorted((server.base / "output/seeds").iterdir()))
    assert [np.array_equal(take, alone) for take in many] == [False, True, False, False]


def test_a_recent_run_outlasts_the_branches_that_are_tried_from_it(server, short):
    graph = change(short, "sampler", seconds=0.5, seed=81)
    first = latents(server, graph)
    (folder,) = (server.base / "output/runs/recent").glob("*_seed81.run")
    for seed in range(82, 86):
        branch = continued(server, graph, f"recent/{folder.name}", seed=seed, seconds=1)
        assert torch.equal(latents(server, branch)[:, :3], first)
