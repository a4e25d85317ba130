"""Checkpoints and LoRAs as they are published, and as they go wrong."""

import os

import pytest
import torch
from safetensors.torch import save, save_file

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.model.checkpoint import measure, read_checkpoint
from recap_core.model.load import build_transformer
from recap_core.model.lora import read_lora
from recap_core.presets import LONGLIVE
from recap_core.request import Models
from tests import golden_cases as golden
from tests.small_models import SLIM, vae_weights

WEIGHTS = golden.weights(SLIM)
DECOY = {f"model.{key}": torch.zeros(1) for key in WEIGHTS}


def named(pattern, weights=WEIGHTS):
    return {pattern.format(key): value for key, value in weights.items()}


def store(folder, contents, name="my model 模型.pt", **options):
    (save_file if name.endswith("safetensors") else torch.save)(contents, folder / name, **options)
    return folder / name


def assert_whole(found):
    assert found.keys() == WEIGHTS.keys()
    assert all(torch.equal(found[key], value) for key, value in WEIGHTS.items())


@pytest.mark.parametrize(
    "contents",
    [
        {"generator_ema": named("model.{}")},
        {"generator": named("model.{}"), "critic": DECOY},
        {"generator": DECOY, "generator_ema": named("model._fsdp_wrapped_module.{}"), "step": 7},
        {"model": named("_orig_mod.model.{}")},
        {"generator": {k.replace(".ffn", "._checkpoint_wrapped_module.ffn"): v for k, v in WEIGHTS.items()}},
        WEIGHTS,
    ],
)
def test_torch_layouts(tmp_path, contents):
    assert_whole(read_checkpoint(store(tmp_path, contents)))


@pytest.mark.parametrize("prefix", ["", "model.", "diffusion_model.", "model.diffusion_model."])
def test_safetensors_prefixes(tmp_path, prefix):
    assert_whole(read_checkpoint(store(tmp_path, named(prefix + "{}"), "model.safetensors")))


def test_a_preset_chooses_between_two_copies_in_the_old_file_format(tmp_path):
    contents = {"generator": named("model.{}"), "generator_ema": DECOY}
    assert_whole(read_checkpoint(store(tmp_path, contents, _use_new_zipfile_serialization=False), LONGLIVE))


def test_sizes_come_from_the_tensors():
    assert (measure(WEIGHTS), measure(golden.weights())) == (SLIM, golden.SHAPE)


@pytest.mark.parametrize(
    "key", ["blocks.1.norm3.bias", "blocks.0.ffn.0.weight", "head.modulation", "patch_embedding.weight"]
)
def test_a_missing_tensor_is_named(tmp_path, key):
    with pytest.raises(RecapError, match=f"lacks {key}"):
        read_checkpoint(store(tmp_path, {k: v for k, v in WEIGHTS.items() if k != key}))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (vae_weights(), "is a VAE"),
        (golden.lora(2), "is a LoRA"),
        ({"encoder.block.0.layer.0.SelfAttention.q.weight": torch.zeros(1)}, "is a text encoder"),
        (WEIGHTS | {"vace_patch_embedding.weight": torch.zeros(1)}, "is a VACE model"),
        (WEIGHTS | {"img_emb.proj.0.bias": torch.zeros(1)}, "is an image-to-video model"),
        (WEIGHTS | {"patch_embedding.weight": torch.zeros(128, 48, 1, 2, 2)}, "Wan 2.2 .* 48 channels"),
        (WEIGHTS | {"blocks.1.ffn.2.bias": torch.zeros(3)}, r"ffn.2.bias is \[3\], not \[128\]"),
        ([torch.zeros(1)], "holds a list"),
    ],
)
def test_other_files_are_told_apart(tmp_path, contents, message):
    with pytest.raises(RecapError, match=message):
        read_checkpoint(store(tmp_path, contents))


@pytest.mark.parametrize("name", ["model.pt", "model.safetensors"])
def test_failed_downloads_are_told_apart(tmp_path, name):
    whole = store(tmp_path, WEIGHTS, name).read_bytes()
    for contents, message in (
        (whole[: len(whole) // 2], "incomplete"),
        (b"", "incomplete"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"GGUF\x03\x00\x00\x00", "GGUF"),
    ):
        (tmp_path / name).write_bytes(contents)
        with pytest.raises(RecapError, match=message):
            read_checkpoint(tmp_path / name)


def test_code_in_a_pickle_never_runs(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(RecapError, match="could run code"):
        read_checkpoint(store(tmp_path, {"generator_ema": WEIGHTS, "extra": Payload()}))
    assert not (tmp_path / "ran").exists()


def test_notes_beside_the_tensors_are_left_out(tmp_path):
    torch.save(WEIGHTS | {"step": 600}, tmp_path / "model.pt")
    assert read_checkpoint(tmp_path / "model.pt").keys() == WEIGHTS.keys()


def test_safetensors_under_a_torch_name_opens(tmp_path):
    (tmp_path / "model.pt").write_bytes(save(WEIGHTS))
    assert_whole(read_checkpoint(tmp_path / "model.pt"))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float16])
@pytest.mark.parametrize("layer", ["blocks.0.ffn.0", "patch_embedding"])
def test_a_scale_counts_on_any_layer(tmp_path, layer, dtype):
    weight = WEIGHTS[f"{layer}.weight"]
    scaled = {f"{layer}.weight": (weight * 64).to(dtype), f"{layer}.scale_weight": torch.tensor([1 / 64])}
    save_file(WEIGHTS | scaled, tmp_path / "m.safetensors")
    net = build_transformer(read_checkpoint(tmp_path / "m.safetensors"), golden.CPU, torch.float32).net
    assert 0 < golden.distance(net.get_submodule(layer).weight, weight) < 0.04


@pytest.mark.parametrize(("dtype", "scales"), [(torch.int8, ()), (torch.uint8, (4, 4)), (torch.float8_e4m3fn, (4, 4))])
def test_other_quantizations_are_sent_to_the_stock_loader(tmp_path, dtype, scales):
    codes = WEIGHTS["blocks.0.ffn.0.weight"].to(dtype)
    other = {"blocks.0.ffn.0.weight": codes, "blocks.0.ffn.0.weight_scale": torch.ones(scales)}
    save_file(WEIGHTS | other, tmp_path / "m.safetensors")
    with pytest.raises(RecapError, match=r"m\.safetensors is quantized.*Load Diffusion Model"):
        read_checkpoint(tmp_path / "m.safetensors")


def test_fp8_storage_halves_the_layers_and_stays_close():
    model = golden.transformer(torch.bfloat16, fp8=True)
    sizes = [
        sum(tensor.nbytes for tensor in each.net.blocks.state_dict().values())
        for each in (model, golden.transformer(torch.bfloat16))
    ]
    assert sizes[0] < 0.52 * sizes[1]
    latents = generate(Models(model), golden.request("d_reinforced_sink", pictures=21)).latents
    assert golden.distance(latents, golden.expected("d_reinforced_sink")[:, :6]) < 0.06


UP, DOWN = golden.draw("up", 128, 2), golden.draw("down", 2, 128)


@pytest.mark.parametrize(
    ("up", "down", "extra", "scale"),
    [
        ("base_model.model.{}.lora_B.default.weight", "base_model.model.{}.lora_A.default.weight", {}, 1),
        ("diffusion_model.{}.lora_up.weight", "diffusion_model.{}.lora_down.weight", {}, 1),
        (
            "lora_unet_blocks_1_self_attn_q.lora_up.weight",
            "lora_unet_blocks_1_self_attn_q.lora_down.weight",
            {"lora_unet_blocks_1_self_attn_q.alpha": torch.tensor(1.0)},
            0.5,
        ),
    ],
)
def test_lora_layouts(tmp_path, up, down, extra, scale):
    layer = "blocks.1.self_attn.q"
    tensors = {up.format(layer): UP, down.format(layer): DOWN, f"{layer}.diff_b": UP[:, 0], **extra}
    deltas = read_lora(store(tmp_path, {"generator_lora": tensors, "critic_lora": DECOY}), WEIGHTS)
    merged = build_transformer(WEIGHTS, golden.CPU, torch.float32, deltas=deltas).net.get_submodule(layer)
    torch.testing.assert_close(merged.weight, WEIGHTS[f"{layer}.weight"] + scale * UP @ DOWN)
    torch.testing.assert_close(merged.bias, WEIGHTS[f"{layer}.bias"] + UP[:, 0])


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"lora_unet_input_blocks_1.lora_up.weight": UP}, "matches no layer"),
        (golden.lora(2), "another size"),
        ({"blocks.0.self_attn.q.lora_A.weight": DOWN}, "only half"),
        ({"blocks.0.self_attn.q.lora_A.weight": DOWN, "blocks.39.self_attn.q.lora_A.weight": DOWN}, "has no blocks.39"),
    ],
)
def test_a_lora_for_another_model_is_refused(tmp_path, tensors, message):
    with pytest.raises(RecapError, match=message):
        read_lora(store(tmp_path, tensors), WEIGHTS)
