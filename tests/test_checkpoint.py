"""Checkpoints as they are published, and as they go wrong."""

import os
import pickle
import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import save, save_file

from recap_core.errors import RecapError
from recap_core.hub import HubFile
from recap_core.model.checkpoint import measure, open_checkpoint, read_checkpoint
from recap_core.model.load import build_transformer
from recap_core.model.published import named_backbones
from recap_core.presets import BACKBONES, CAUSAL_FORCING, FRAMEWISE, LONGLIVE, SELF_FORCING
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


RIGHT = named("model.{}")


@pytest.mark.parametrize(
    ("contents", "backbone", "taken"),
    [
        ({"generator": RIGHT, "generator_ema": DECOY}, LONGLIVE, "generator"),
        ({"critic": DECOY, "generator": DECOY, "generator_ema": RIGHT}, SELF_FORCING, "generator_ema"),
        ({"state_dict": {"generator": DECOY, "generator_ema": RIGHT}}, SELF_FORCING, "state_dict.generator_ema"),
        (named("critic.{}", DECOY) | named("generator.{}", RIGHT), LONGLIVE, "generator"),
        (named("generator.{}", DECOY) | named("generator_ema.{}", RIGHT), SELF_FORCING, "generator_ema"),
        ({"model": DECOY, "ema": {"online_model": DECOY, "ema_model": RIGHT}}, SELF_FORCING, "ema.ema_model"),
        ({"nets": [{"real_score": DECOY, "fake_score": DECOY, "student": RIGHT}]}, LONGLIVE, "nets.0.student"),
        (WEIGHTS | {"ema": DECOY}, LONGLIVE, "the top level"),
        ({"generator": RIGHT}, SELF_FORCING, "generator' .* has no 'generator_ema"),
        ({"generator_ema": RIGHT}, LONGLIVE, "generator_ema' .* has no 'generator"),
    ],
)
def test_the_right_copy_is_taken_and_named(tmp_path, contents, backbone, taken):
    weights, (note,) = open_checkpoint(store(tmp_path, contents), backbone)
    assert_whole(weights)
    assert re.match(f"Took '?{taken}[' ]", note)


@pytest.mark.parametrize("contents", [{"generator_ema": RIGHT}, RIGHT])
def test_a_single_copy_needs_no_note(tmp_path, contents):
    assert open_checkpoint(store(tmp_path, contents), SELF_FORCING)[1] == []


def test_a_file_that_holds_itself_opens(tmp_path):
    contents = {"generator_ema": RIGHT}
    contents["again"] = contents
    assert_whole(read_checkpoint(store(tmp_path, contents)))


@pytest.mark.parametrize(
    "backbone",
    [b for b in BACKBONES.values() if isinstance(b.checkpoint, HubFile) and b.channels == 16],
    ids=lambda b: b.name,
)
def test_each_published_file_serves_its_own_backbone_alone(backbone):
    """Of those with the same tensors. A Wan 2.2 model is told by its shapes."""
    path, copies = Path(backbone.checkpoint.name), [f"{backbone.weights_key}.model."]
    for name in (path, Path(path.name), Path(f"{path.stem} (1).pt")):
        assert named_backbones(name, copies) == [backbone]


@pytest.mark.parametrize(
    ("name", "contents", "backbone", "message"),
    [
        ("longlive_base.pt", {"generator": RIGHT}, SELF_FORCING, "By its name, .* Choose longlive,"),
        ("Wan2.1-T2V-1.3B-Self-Forcing-DMD-FP16.safetensors", RIGHT, LONGLIVE, "Choose self-forcing,"),
        ("causal_forcing-framewise.safetensors", RIGHT, CAUSAL_FORCING, "Choose causal-forcing-framewise,"),
        ("causal_forcing.pt", {"generator": RIGHT}, FRAMEWISE, "name and keys, .* Choose causal-forcing,"),
        ("longvideo.pt", {"generator": RIGHT}, CAUSAL_FORCING, "another sampling algorithm"),
        ("mine.pt", {"critic": RIGHT}, SELF_FORCING, "only 'critic'"),
        ("mine.pt", {"first": RIGHT, "second": DECOY}, SELF_FORCING, "several copies .*'first', 'second'"),
    ],
)
def test_weights_that_are_not_the_ones_meant_are_refused(tmp_path, name, contents, backbone, message):
    with pytest.raises(RecapError, match=message):
        read_checkpoint(store(tmp_path, contents, name), backbone)


def test_diffusers_own_conversion_is_read_as_a_file_as_shards_and_as_a_folder(tmp_path):
    convert = pytest.importorskip("diffusers.loaders.single_file_utils").convert_wan_transformer_to_diffusers
    theirs = convert(dict(WEIGHTS))
    assert len(theirs.keys() & WEIGHTS.keys()) == 2  # the patch embedding
    assert_whole(read_checkpoint(store(tmp_path, theirs, "one.safetensors")))

    (folder := tmp_path / "pipeline" / "transformer").mkdir(parents=True)
    names = [f"diffusion_pytorch_model-0000{n}-of-00002.safetensors" for n in (1, 2)]
    shards = [store(folder, dict(list(theirs.items())[n::2]), name) for n, name in enumerate(names)]
    for path in (folder.parent, folder, shards[1], folder / "diffusion_pytorch_model.safetensors.index.json"):
        assert_whole(read_checkpoint(path))
    shards[1].unlink()
    with pytest.raises(RecapError, match=f"no file at .*{names[1]}"):
        read_checkpoint(folder)
    with pytest.raises(RecapError, match="no diffusers model"):
        read_checkpoint(tmp_path)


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
        (WEIGHTS | {"patch_embedding.weight": torch.zeros(128, 36, 1, 2, 2)}, "image-to-video .* 36 channels"),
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


def test_the_old_file_format_opens_or_is_named(tmp_path):
    path = store(tmp_path, WEIGHTS, _use_new_zipfile_serialization=False)
    try:
        torch.load(path, weights_only=True)
    except pickle.UnpicklingError:
        with pytest.raises(RecapError, match=r"format of PyTorch 1\.5"):
            read_checkpoint(path)
    else:
        assert_whole(read_checkpoint(path))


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
