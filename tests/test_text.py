"""The command line's text path against transformers, on a tiny UMT5."""

import gc
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import UMT5EncoderModel

from recap_core.cli import main
from recap_core.errors import RecapError
from recap_core.latents import load_latents
from recap_core.model.text import encode_prompts
from tests import golden_cases as golden
from tests.small_text import save_text_encoder


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """A folder laid out like Wan's, and the function that Wan's own code computes."""
    folder = tmp_path_factory.mktemp("wan")
    tokenizer, encoder = save_text_encoder(folder)

    @torch.no_grad()
    def expected(prompt):
        tokens = tokenizer([prompt], padding="max_length", max_length=512, truncation=True, return_tensors="pt")
        return encoder(tokens.input_ids, tokens.attention_mask).last_hidden_state * tokens.attention_mask[..., None]

    return folder, expected


def test_prompts_are_cut_and_padded_with_zeros(pipeline):
    folder, expected = pipeline
    prompts = {"a fox  runs\r\n猫": 5, "": 1, "fox runs " * 1000: 512}
    found = encode_prompts(list(prompts), str(folder), golden.CPU, torch.float32)
    for embeds, (prompt, rows) in zip(found, prompts.items(), strict=True):
        assert embeds.any(dim=-1).sum() == rows
        torch.testing.assert_close(embeds, expected(prompt), atol=1e-4, rtol=0)


def test_the_encoder_is_gone_afterwards(pipeline):
    def encoders():
        return sum(type(thing) is UMT5EncoderModel for thing in gc.get_objects())

    gc.collect()
    before = encoders()
    encode_prompts(["a fox"], str(pipeline[0]), golden.CPU, torch.float32)
    assert encoders() == before


def test_a_prompt_gives_the_video_of_its_embedding(pipeline, tmp_path):
    folder, expected = pipeline
    save_file(golden.weights(), tmp_path / "model.safetensors")
    save_file({"prompt_embeds": expected("a fox")}, tmp_path / "fox.safetensors")
    common = ["generate", f"--checkpoint={tmp_path / 'model.safetensors'}", f"--text-encoder={folder}"]
    common += ["--frames=9", "--width=32", "--height=32", "--bank-frames=0", "--device=cpu"]
    for name, prompt in (("text", "--prompt=a fox"), ("embeds", f"--prompt-embeds={tmp_path / 'fox.safetensors'}")):
        assert main([*common, prompt, f"--save-latents={tmp_path / name}.latent"]) == 0
    assert golden.distance(*(load_latents(tmp_path / f"{name}.latent") for name in ("text", "embeds"))) < 1e-4


def test_an_incomplete_encoder_is_refused(pipeline, tmp_path):
    shutil.copytree(pipeline[0], tmp_path / "wan")
    path = tmp_path / "wan" / "text_encoder" / "model.safetensors"
    save_file({key: value.clone() for key, value in load_file(path).items() if "final_layer" not in key}, path)
    with pytest.raises(RecapError, match=r"lacks encoder\.final_layer_norm\.weight"):
        encode_prompts(["a fox"], str(tmp_path / "wan"), golden.CPU, torch.float32)


@pytest.mark.parametrize("name", ["text_encoder/model.safetensors", "tokenizer/tokenizer.json"])
def test_a_damaged_file_is_refused(pipeline, tmp_path, name):
    (shutil.copytree(pipeline[0], tmp_path / "wan") / name).write_text("{}")
    with pytest.raises(RecapError, match="Could not load the text encoder"):
        encode_prompts(["a fox"], str(tmp_path / "wan"), golden.CPU, torch.float32)
