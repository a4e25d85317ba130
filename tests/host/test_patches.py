"""Whatever other nodes put on a MODEL or a CONDITIONING acts, or is named."""

import json
import re

import pytest
import torch
from safetensors.torch import save_file

from recap_core.generate import generate
from recap_core.model.load import build_transformer
from recap_core.model.lora import read_lora
from recap_core.request import Models
from tests import golden_cases as golden
from tests.host.server import NodeError
from tests.host.test_sampler import latents
from tests.host.workflows import change

pytestmark = pytest.mark.host

LAYER = "diffusion_model.blocks.0.ffn.2"
UP, DOWN = golden.draw("up", 256, 4) / 4, golden.draw("down", 4, 512) / 4
STYLE = {f"{LAYER}.lora_B.weight": UP, f"{LAYER}.lora_A.weight": DOWN}
LORAS = {
    "style": STYLE,
    "wide": {key: value.repeat(2, 2) for key, value in STYLE.items()},
    "wide lokr": {f"{LAYER}.lokr_w1": torch.ones(4, 4), f"{LAYER}.lokr_w2": torch.ones(128, 256)},
    "wide bias": {f"{LAYER}.diff_b": torch.ones(512)},
    "zero": STYLE | {f"{LAYER}.lora_B.weight": 0 * UP},
    "peft": golden.lora(2),
    "partly": STYLE | {"diffusion_model.blocks.0.attn1.to_q.lora_A.weight": DOWN.clone()},
    "text": {key.replace(LAYER, "text_encoders.umt5xxl.transformer.encoder.block.0.q"): v for key, v in STYLE.items()},
    "dora": STYLE | {f"{LAYER}.dora_scale": torch.ones(256, 1), "head.diff_m": torch.ones(1, 2, 256) / 4},
}
PLAIN = golden.expected("b_self_forcing_rolling")[:, :3]


@pytest.fixture(scope="module", autouse=True)
def loras(server):
    for name, tensors in LORAS.items():
        save_file(tensors, server.file(f"models/loras/{name}.safetensors"))
    save_file(
        STYLE, server.file("models/loras/header.safetensors"), {"lora_adapter_metadata": json.dumps({"lora_alpha": 8})}
    )


def through(server, graph, *nodes):
    """One block from the loader's model, after the given nodes."""
    source = "loader"
    for n, (kind, inputs) in enumerate(nodes):
        graph, source = graph | {f"patch{n}": server.node(kind, model=[source, 0], **inputs)}, f"patch{n}"
    return change(graph, "sampler", model=[source, 0], seconds=9 / 16)


def lora(name, kind="LoraLoaderModelOnly"):
    return kind, {"lora_name": f"{name}.safetensors"}


def probe(how):
    return "ProbePatch", {"how": how}


def outside(changed=None, **options):
    model = build_transformer(golden.weights() | (changed or {}), golden.CPU, torch.float32, **options)
    return generate(Models(model), golden.request("b_self_forcing_rolling", pictures=9)).latents


def said(server, graph):
    before = server.log.stat().st_size
    latents(server, graph)
    return server.log.read_bytes()[before:].decode()


BYPASS = "LoraLoaderBypassModelOnly"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([lora("wide")], "wide.safetensors was made for a model of another size"),
        ([lora("wide lokr")], "another size"),
        ([lora("wide bias"), lora("style")], "wide bias.safetensors .* another size"),
        ([lora("wide", BYPASS)], "another size"),
        ([probe("lora wide.safetensors")], "A LoRA on this model .* another size"),
        ([lora("style"), lora("peft")], "peft.safetensors matches none .*backbone_lora"),
        ([lora("style", BYPASS), lora("header", BYPASS)], "style.safetensors would do nothing"),
        ([("EasyCache", {})], r"\(EasyCache\)"),
        ([("WanContextWindowsManual", {})], r"\(Context Windows\)"),
        ([("TorchCompileModel", {})], r"\(a Torch Compile node\)"),
        ([("RescaleCFG", {})], r"\(Rescale ?CFG\)"),
        ([("ScaleROPE", {}), probe("object rope_embedder")], r"\(a change of positions \(RoPE\)\)"),
        ([probe("object blocks.0.self_attn.forward"), probe("object blocks.1.forward")], r"\(a patch [^,]*\)\."),
    ],
)
def test_what_cannot_act_is_refused_and_named_once(server, graph, nodes, message):
    with pytest.raises(NodeError, match=message):
        latents(server, through(server, graph, *nodes))


@pytest.mark.parametrize(
    ("nodes", "note"),
    [
        ([], "Took 'generator_ema' from self_forcing_dmd.pt"),
        ([lora("text")], "text encoder alone"),
        ([lora("zero")], "changes nothing"),
        ([lora("partly")], "skips 1 of the 3 tensors"),
        ([lora("header")], "ignores the alpha"),
        ([("ModelSamplingSD3", {})], "does not use the shift"),
        ([probe("option optimized_attention_override")], "choice of attention"),
        ([probe("option yet_unknown")], "the patch 'yet_unknown'"),
    ],
)
def test_what_is_passed_over_is_noted(server, graph, nodes, note):
    graph = through(server, graph, *nodes)
    assert re.search(note, said(server, change(graph, "sampler", seed=11)))


@pytest.mark.parametrize("nodes", [[("ModelComputeDtype", {"dtype": "fp32"})] * 2, [probe("chunks 1")], [lora("text")]])
def test_what_changes_nothing_gives_the_same_video(server, graph, nodes):
    assert golden.distance(latents(server, through(server, graph, *nodes)), PLAIN) < golden.TOLERANCE


def test_a_patch_on_the_ffn_is_called(server, graph):
    halved = {key: value / 2 for key, value in golden.weights().items() if ".ffn.2." in key}
    found = latents(server, through(server, graph, probe("chunks 0.5")))
    assert golden.distance(found, outside(halved)) < golden.TOLERANCE


def test_a_bypass_lora_acts_and_leaves_no_trace(server, graph):
    key = "blocks.0.ffn.2.weight"
    found = latents(server, through(server, graph, lora("style", BYPASS)))
    assert golden.distance(found, outside({key: golden.weights()[key] + UP @ DOWN})) < golden.TOLERANCE
    assert golden.distance(latents(server, through(server, graph)), PLAIN) < golden.TOLERANCE


@pytest.mark.parametrize("name", ["header", "dora"])
def test_the_loaders_lora_acts_as_on_the_command_line_and_after_a_reload(server, graph, name):
    path = server.file(f"models/loras/{name}.safetensors")
    graph = change(graph, "loader", backbone_lora=path.name)
    expected = outside(deltas=read_lora(path, golden.weights()))
    assert golden.distance(expected, PLAIN) > 0.01
    assert golden.distance(latents(server, through(server, graph)), expected) < golden.TOLERANCE
    if facts(server, graph)["reloads"][0]:
        for how in ("reload deep", "reload static"):
            assert golden.distance(latents(server, through(server, graph, probe(how))), expected) < golden.TOLERANCE


def facts(server, graph):
    graph = {"loader": graph["loader"], "facts": server.node("ProbeFacts", model=["loader", 0])}
    return server.run(graph).outputs["facts"]


def test_on_a_gpu_8_bit_weights_compute_in_bfloat16_and_dynamic_weights_are_budgeted(server, graph):
    found = facts(server, change(graph, "loader", weight_dtype="fp8_e4m3fn"))
    assert found["casts"] == ["torch.bfloat16", "torch.float32"]
    assert found["spare"] == [5, 2, 1]  # of 8, 4 and 1 free, with weights of 3 and a run that needs at least 2


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"backbone": "causal-forcing"}, "By its name, self_forcing_dmd.pt"),
        ({"backbone": "longlive", "backbone_lora": "style.safetensors"}, "needs its LoRA, and style.safetensors is"),
    ],
)
def test_the_loader_refuses_files_that_are_not_the_backbones(server, graph, inputs, message):
    with pytest.raises(NodeError, match=message):
        latents(server, change(graph, "loader", **inputs))


@pytest.mark.parametrize(("key", "name"), [("context_latents", "an image or a video,"), ("novel", "'novel',")])
def test_any_entry_of_a_conditioning_is_named(server, graph, key, name):
    graph["entry"] = server.node("ProbeEntry", conditioning=["text", 0], key=key)
    with pytest.raises(NodeError, match=f"carries {name}"):
        latents(server, change(graph, "sampler", positive=["entry", 0]))
