"""The five nodes inside a real ComfyUI."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from recap_core.generate import generate
from recap_core.model.lora import read_lora
from recap_core.request import Models
from recap_core.vae.wan import to_model_scale
from recap_core.video.reader import VideoReader
from tests import golden_cases as golden
from tests import small_models
from tests.host.server import PACK, NodeError
from tests.host.workflows import change

pytestmark = pytest.mark.host


def latents(server, graph):
    return to_model_scale(server.value(graph, ["sampler", 1])[0])


def with_save(server, graph):
    return graph | {"save": server.node("SaveVideo", video=["sampler", 0])}


@pytest.mark.parametrize(("case", "source"), [("d_reinforced_sink", "sink"), ("b_self_forcing_rolling", "loader")])
def test_golden_case(server, graph, case, source):
    found = latents(server, change(graph, "sampler", model=[source, 0], seconds=117 / 16))
    assert golden.distance(found, golden.expected(case)) < golden.TOLERANCE


def test_the_bank_is_the_cores_and_the_patches_go_in_either_order(server, graph):
    models = replace(small_models.models(), transformer=golden.transformer())
    expected = generate(models, small_models.request(width=80, seed=7))
    assert expected.trace.admitted.any()
    assert golden.distance(latents(server, graph), expected.latents) < golden.TOLERANCE

    swapped = change(change(graph, "bank", model=["loader", 0]), "sink", model=["bank", 0])
    assert torch.equal(latents(server, change(swapped, "sampler", model=["sink", 0])), latents(server, graph))


def test_a_model_from_the_stock_loader_needs_a_preset(server, graph):
    save_file(golden.weights(), server.file("models/diffusion_models/plain.safetensors"))
    graph["loader"] = server.node("UNETLoader", unet_name="plain.safetensors")
    graph = change(graph, "sampler", model=["loader", 0])
    with pytest.raises(NodeError, match="Choose one in the sampler's 'backbone'"):
        latents(server, graph)
    found = latents(server, change(graph, "sampler", backbone="infinite-forcing"))
    assert golden.distance(found, golden.expected("c_infinite_forcing")[:, :12]) < golden.TOLERANCE


def test_a_stock_lora_acts_as_if_merged_and_only_on_its_branch(server, graph):
    path = server.file("models/loras/style.safetensors")
    save_file({k.replace("base_model.model", "diffusion_model"): v for k, v in golden.lora(8).items()}, path)
    plain = change(graph, "sampler", model=["sink", 0])
    styled = change(plain, "sampler", model=["lora", 0])
    styled["lora"] = server.node("LoraLoaderModelOnly", model=["sink", 0], lora_name=path.name)

    merged = Models(golden.transformer(deltas=read_lora(path, golden.weights())))
    expected = generate(merged, golden.request("d_reinforced_sink", pictures=45)).latents
    unstyled = golden.expected("d_reinforced_sink")[:, :12]
    assert golden.distance(expected, unstyled) > 0.05
    assert golden.distance(latents(server, styled), expected) < golden.TOLERANCE
    assert golden.distance(latents(server, plain), unstyled) < golden.TOLERANCE


@pytest.mark.parametrize("source", ["loader", "recast"])
def test_a_stock_lora_that_matches_no_layer_is_refused(server, graph, source):
    save_file(golden.lora(2), server.file("models/loras/peft.safetensors"))
    graph["recast"] = server.node("ModelComputeDtype", model=["loader", 0], dtype="fp32")
    graph["lora"] = server.node("LoraLoaderModelOnly", model=[source, 0], lora_name="peft.safetensors")
    with pytest.raises(NodeError, match="matches none of the model's layers"):
        latents(server, change(graph, "sink", model=["lora", 0]))


def test_a_patch_added_twice_counts_once(server, graph):
    graph["stock"] = server.node("ModelComputeDtype", model=["sink", 0])
    graph["again"] = server.node("RecapSinkReinforce", model=["stock", 0])
    found = latents(server, change(graph, "sampler", model=["again", 0]))
    assert golden.distance(found, golden.expected("d_reinforced_sink")[:, :12]) < golden.TOLERANCE


def test_fp8_weights_stay_close(server, graph):
    graph = change(change(graph, "loader", weight_dtype="fp8_e4m3fn"), "sampler", model=["sink", 0])
    assert 1e-3 < golden.distance(latents(server, graph), golden.expected("d_reinforced_sink")[:, :12]) < 0.2


def test_progress_counts_the_blocks(server, graph):
    run = server.run(with_save(server, change(graph, "sampler", seed=8, seconds=2.5)))
    first, *between, last = (step[1:] for step in run.progress if step[0] == "sampler")
    assert (first, last) == ((1, 4), (4, 4))
    assert between in ([(2, 4), (3, 4)], [(2, 4)], [(3, 4)], [])  # the host drops a step within 0.1 s of the last
    assert VideoReader(server.saved(run, "save")).frame_count == 40


def test_a_run_after_a_cancelled_one_equals_a_fresh_one(server, graph):
    graph = change(graph, "sampler", seed=9)
    fresh = latents(server, graph)
    run = server.run(with_save(server, change(graph, "sampler", seconds=600)), cancel_at=2)
    assert run.interrupted and run.progress[-1][1] < 400
    assert torch.equal(latents(server, change(graph, "sampler", seconds=44 / 16)), fresh)


def test_a_cached_video_whose_file_is_gone_is_made_again(server, graph):
    graph = with_save(server, change(graph, "sampler", seed=10))
    server.run(graph)
    assert "sampler" in server.run(change(graph, "save", filename_prefix="again")).cached
    for file in (server.base / "temp").rglob("*.mp4"):
        file.unlink()
    run = server.run(change(graph, "save", filename_prefix="once more"))
    assert len(list(VideoReader(server.saved(run, "save")))) == 45


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("EasyCache", "EasyCache"),
        ("SkipLayerGuidanceDiT", "Skip ?Layer ?Guidance"),
        ("SkipLayerGuidanceDiTSimple", "Skip ?Layer ?Guidance"),
        ("RescaleCFG", "Rescale ?CFG"),
        ("APG", "Adaptive Projected Guidance"),
    ],
)
def test_patches_that_would_be_ignored_are_refused(server, graph, kind, name):
    graph["patch"] = server.node(kind, model=["bank", 0])
    with pytest.raises(NodeError, match=f"{name}.*Bypass"):
        latents(server, change(graph, "sampler", model=["patch", 0]))


def test_concatenated_prompts_both_count(server, graph):
    joined = torch.cat([golden.embeds("prompt.0", 11), golden.embeds("prompt.1", 7)])
    save_file({"prompt_embeds": joined}, server.file("input/joined.safetensors"))
    graph = change(graph, "sampler", seconds=9 / 16)
    expected = latents(server, change(graph, "text", name="joined"))
    assert golden.distance(latents(server, graph), expected) > 0.01
    graph["second"] = server.node("ProbeConditioning", name="prompt.1")
    graph["both"] = server.node("ConditioningConcat", conditioning_to=["text", 0], conditioning_from=["second", 0])
    assert torch.equal(latents(server, change(graph, "sampler", positive=["both", 0])), expected)


def test_a_missing_tensor_is_an_error(server, graph):
    lacking = {key: value for key, value in golden.weights().items() if key != "blocks.1.ffn.2.bias"}
    save_file(lacking, server.file("models/diffusion_models/lacking.safetensors"))
    with pytest.raises(NodeError, match=r"lacks blocks\.1\.ffn\.2\.bias"):
        latents(server, change(graph, "loader", checkpoint="lacking.safetensors"))


def test_every_input_has_a_tooltip_and_every_node_a_help_page(server):
    ours = {name: info for name, info in server.get("/object_info").items() if name.startswith("Recap")}
    assert len(ours) >= 5
    for name, info in ours.items():
        assert (PACK / "web" / "docs" / f"{name}.md").is_file(), name
        for group in ("required", "optional"):
            for key, (_, details) in info["input"].get(group, {}).items():
                assert details.get("tooltip"), f"{name}.{key}"
