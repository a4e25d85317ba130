"""LoRAs in their public layouts, against the formulas of the trainers that write them."""

import json

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.model.load import load_transformer
from recap_core.model.lora import is_own_lora, merge, read_lora
from recap_core.presets import LONGLIVE, SELF_FORCING
from tests import golden_cases as golden
from tests.test_checkpoint import WEIGHTS, store

LAYER = "blocks.1.ffn.2"
W, UP, DOWN = WEIGHTS[f"{LAYER}.weight"], golden.draw("up", 128, 4), golden.draw("down", 4, 64)


def peft(layer=LAYER, up=UP, down=DOWN):
    return {f"{layer}.lora_B.weight": up, f"{layer}.lora_A.weight": down}


def kohya(layer):
    return {f"{layer}.lora_up.weight": UP, f"{layer}.lora_down.weight": DOWN}


def merged(folder, tensors, name="style.safetensors", key=f"{LAYER}.weight", **options):
    return merge(WEIGHTS[key], read_lora(store(folder, tensors, name, **options), WEIGHTS)[key])


@pytest.mark.parametrize(
    "tensors",
    [
        peft(f"base_model.model.{LAYER}"),
        {key.replace(".weight", ".default.weight"): value for key, value in peft().items()},
        kohya(f"diffusion_model.{LAYER}"),
        kohya("lora_unet_blocks_1_ffn_2"),
        kohya("lora_unet__blocks_1_ffn_2"),
        peft("transformer.blocks.1.ffn.net.2"),
        kohya("lora_unet_blocks_1_ffn_net_2"),
        {"critic_lora": peft(up=-UP), "generator_lora": peft(f"base_model.model.{LAYER}"), "step": 3},
        {"state_dict": peft(f"pipe.dit.{LAYER}")},
    ],
)
def test_layouts(tmp_path, tensors):
    torch.testing.assert_close(merged(tmp_path, tensors, "style.pt"), W + UP @ DOWN)


def test_every_layer_under_diffusers_own_name(tmp_path):
    convert = pytest.importorskip("diffusers.loaders.single_file_utils").convert_wan_transformer_to_diffusers
    theirs = convert(dict(WEIGHTS))
    doubling = {f"transformer.{k.removesuffix('weight')}diff": v for k, v in theirs.items() if k.endswith(".weight")}
    deltas = read_lora(store(tmp_path, doubling), WEIGHTS)
    assert deltas.keys() == {key for key in WEIGHTS if key.endswith(".weight")}
    assert all(torch.equal(merge(WEIGHTS[key], each), 2 * WEIGHTS[key]) for key, each in deltas.items())


def adapter(**config):
    return {"lora_adapter_metadata": json.dumps({f"transformer.{key}": value for key, value in config.items()})}


@pytest.mark.parametrize(
    ("tensors", "header", "scale"),
    [
        (peft() | {f"{LAYER}.alpha": torch.tensor(2.0)}, adapter(lora_alpha=16), 0.5),
        (peft(), adapter(lora_alpha=16, r=4), 4),
        (peft(), adapter(lora_alpha=16, r=32, rank_pattern={"ffn.2": 4}), 4),
        (peft(), adapter(lora_alpha=16, use_rslora=True), 8),
        (peft(), adapter(lora_alpha=16, alpha_pattern={"ffn.0": 1, r"1\.ffn.2": 8}), 2),
        (peft("transformer.blocks.1.ffn.net.2"), adapter(lora_alpha=16, alpha_pattern={"net.2": 8}), 2),
        (peft(), {"lora_alpha": "8"}, 2),
        (kohya(LAYER), {"ss_network_alpha": "1.0"}, 0.25),
        (peft(), {"ss_network_alpha": "1.0"}, 1),  # converted, with alpha multiplied in
    ],
)
def test_alpha_counts_wherever_it_is_stated(tmp_path, tensors, header, scale):
    torch.testing.assert_close(merged(tmp_path, tensors, metadata=header), W + scale * UP @ DOWN)


def test_alpha_in_the_configuration_beside_a_peft_adapter(tmp_path):
    (tmp_path / "adapter_config.json").write_text('{"lora_alpha": 8, "r": 4, "alpha_pattern": {}}')
    torch.testing.assert_close(merged(tmp_path, peft(), "adapter_model.safetensors"), W + 2 * UP @ DOWN)
    torch.testing.assert_close(merged(tmp_path, peft(), "unrelated.safetensors"), W + UP @ DOWN)
    with pytest.raises(RecapError, match="states its alpha"):
        merged(tmp_path, peft(), metadata={"lora_alpha": "much"})


@pytest.mark.parametrize(
    ("leaf", "size", "axis"),
    [("dora_scale", (128, 1), 0), ("dora_scale", (1, 64), 1), ("lora_magnitude_vector.weight", (128,), 0)],
)
def test_dora_is_weight_normalisation_of_the_changed_matrix(tmp_path, leaf, size, axis):
    magnitude, layer = golden.draw("magnitude", *size).abs(), torch.nn.Linear(64, 128)
    torch.nn.utils.parametrizations.weight_norm(layer, dim=axis)
    length, direction = layer.parametrizations.weight.parameters()
    length.data, direction.data = magnitude.view_as(length), W + UP @ DOWN
    torch.testing.assert_close(merged(tmp_path, peft() | {f"{LAYER}.{leaf}": magnitude}), layer.weight)


@pytest.mark.parametrize(("leaf", "key"), [(f"{LAYER}.diff_b", f"{LAYER}.bias"), ("head.diff_m", "head.modulation")])
def test_plain_differences(tmp_path, leaf, key):
    assert torch.equal(merged(tmp_path, {leaf: WEIGHTS[key]}, key=key), 2 * WEIGHTS[key])


def test_several_loras_all_act(tmp_path):
    loras = [store(tmp_path, peft(up=n * UP), f"{n}.safetensors") for n in (1, 2)]
    net = load_transformer(store(tmp_path, WEIGHTS), golden.CPU, torch.float32, loras=loras).net
    torch.testing.assert_close(net.get_submodule(LAYER).weight, W + 3 * UP @ DOWN)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"lora_unet_input_blocks_1.lora_up.weight": UP}, "matches no layer"),
        (golden.lora(2), "another size"),
        (peft(up=DOWN.T, down=UP.T), "another size"),
        ({f"{LAYER}.lora_A.weight": DOWN}, "only half"),
        (peft() | peft("blocks.39.ffn.2"), "has no blocks.39"),
        (peft() | peft("vace_blocks.0.ffn.2"), "has no vace_blocks"),
        (peft(up=0 * UP), "changes nothing"),
        ({f"lycoris_{LAYER}.lokr_w1": UP}, "is a LoKr.*Load LoRA"),
        (peft() | kohya("lora_te_encoder_block_0_layer_0_SelfAttention_q"), "text encoder.*Load LoRA"),
    ],
)
def test_a_lora_that_cannot_act_whole_is_refused(tmp_path, tensors, message):
    with pytest.raises(RecapError, match=message):
        read_lora(store(tmp_path, tensors), WEIGHTS)


@pytest.mark.parametrize(
    ("name", "prefix", "rank", "own"),
    [
        ("renamed.pt", "generator_lora.base_model.model.", 256, True),
        ("renamed.safetensors", "base_model.model.", 256, True),
        ("LongLive_lora_bf16.safetensors", "diffusion_model.", 256, True),
        ("lora.pt", "base_model.model.", 4, True),
        ("style.safetensors", "diffusion_model.", 256, False),
        ("style.safetensors", "base_model.model.", 32, False),
        ("longlive_style.safetensors", "diffusion_model.", 32, False),
    ],
)
def test_a_backbones_own_lora_is_told_from_a_style(tmp_path, name, prefix, rank, own):
    path = store(tmp_path, peft(prefix + LAYER, torch.ones(128, rank), torch.ones(rank, 64)), name)
    assert (is_own_lora(path, LONGLIVE), is_own_lora(path, SELF_FORCING)) == (own, False)
