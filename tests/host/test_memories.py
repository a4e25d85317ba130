"""Every backbone, rival memory and admission rule inside a real ComfyUI."""

from dataclasses import replace
from itertools import combinations

import pytest
import torch
from safetensors.torch import save_file
from transformers import Dinov2Config, Dinov2Model

from recap_core.dino import load_dino
from recap_core.generate import generate
from recap_core.geometry import FPS, frames_in
from recap_core.novelty.diversity import diversity_scorers
from recap_core.novelty.history import RandomScorer, RecentScorer
from recap_core.presets import ONE_STEP
from tests import golden_cases as golden
from tests import small_models
from tests.host.server import NodeError
from tests.host.test_sampler import latents
from tests.host.workflows import change
from tests.test_rivals import AUTHORS, RIVALS

pytestmark = pytest.mark.host


def backbone_alone(server, graph, frames, positions="auto", **loader):
    save_file(golden.weights(), server.file("models/diffusion_models/repackaged.safetensors"))
    graph = change(graph, "loader", checkpoint="repackaged.safetensors", **loader)
    return change(graph, "sampler", model=["loader", 0], seconds=frames_in(frames) / FPS, positions=positions)


@pytest.mark.parametrize(("case", "positions"), [("h_longlive_infinity", "auto"), ("f_longlive", "absolute")])
def test_longlive_with_its_peft_lora(server, graph, case, positions):
    torch.save({"generator_lora": golden.lora()}, server.file("models/loras/lora.pt"))
    graph = backbone_alone(server, graph, 18, positions, backbone="longlive", backbone_lora="lora.pt")
    assert golden.distance(latents(server, graph), golden.expected(case)[:, :18]) < golden.TOLERANCE


def test_longlive_without_its_lora_names_the_file_and_its_terms(server, graph):
    with pytest.raises(NodeError, match=r"models/lora\.pt.*non-commercial"):
        latents(server, change(graph, "loader", backbone="longlive"))


@pytest.mark.parametrize(
    ("case", "backbone"),
    [
        ("a_self_forcing", "causal-forcing"),
        ("i_causal_forcing_framewise", "causal-forcing-framewise"),
        ("x_causal_forcing_2step", "causal-forcing-2step"),
    ],
)
def test_causal_forcing(server, graph, case, backbone):
    found = latents(server, backbone_alone(server, graph, 9, backbone=backbone))
    assert golden.distance(found, golden.expected(case)[:, :9]) < golden.TOLERANCE


def test_one_step_takes_four_for_its_first_frame_only(server, graph):
    found = latents(server, backbone_alone(server, graph, 3, backbone=ONE_STEP.name))
    four_steps = golden.expected("i_causal_forcing_framewise")
    assert golden.distance(found[:, 0], four_steps[:, 0]) < golden.TOLERANCE < golden.distance(found, four_steps[:, :3])


@pytest.mark.parametrize("memory", RIVALS)
def test_rival(server, graph, memory):
    graph["rival"] = server.node("RecapRivalMemory", model=["loader", 0], memory=memory)
    graph = change(graph, "sampler", model=["rival", 0], seconds=frames_in(30) / FPS, width=48, height=32)
    assert golden.distance(latents(server, graph), AUTHORS[memory][:, :30]) < golden.TOLERANCE


def test_a_rival_on_top_of_recap_is_refused(server, graph):
    graph["rival"] = server.node("RecapRivalMemory", model=["bank", 0])
    with pytest.raises(NodeError, match="reinforced sink off"):
        latents(server, change(graph, "sampler", model=["rival", 0]))


def test_admission_rules(server, graph):
    torch.manual_seed(0)
    folder = server.file("models/dinov2/tiny/config.json").parent
    Dinov2Model(Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(folder)
    scorers = {
        "random": RandomScorer,
        "recent": RecentScorer,
        "dino": diversity_scorers(load_dino(str(folder))),
    }
    models = replace(small_models.models(), transformer=golden.transformer())
    for admission, scorer in scorers.items():
        expected = generate(replace(models, scorer=scorer), small_models.request(width=80, seed=7))
        found = latents(server, change(graph, "bank", admission=admission, dino_model="tiny"))
        assert expected.trace.admitted.any()
        assert golden.distance(found, expected.latents) < golden.TOLERANCE


def test_five_memories_start_alike_and_end_apart(server, graph):
    graph = change(graph, "sampler", seconds=frames_in(27) / FPS, width=32, height=32)
    takes = [graph, change(graph, "sampler", model=["loader", 0])]
    for memory in ("deep-forcing", "memrope", "rolling-sink"):
        takes.append(graph | {"bank": server.node("RecapRivalMemory", model=["loader", 0], memory=memory)})
    for one, other in combinations([server.value(take, ["sampler", 1])[0] for take in takes], 2):
        assert torch.equal(one[:, :3], other[:, :3]) and golden.distance(one[:, -3:], other[:, -3:]) > 0.01
