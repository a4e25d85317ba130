"""Helios on miniature random models: against the stock pipeline, and against a softmax written out."""

import gc
import json
import math
import re
import shutil
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from recap_core.cli import main
from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.helios.blocks import HeliosModels
from recap_core.helios.model import Helios
from recap_core.hub import TEXT_ENCODER_REPO
from recap_core.job import load
from recap_core.journal import Journal
from recap_core.memory.policy import BASELINE, MemorySettings
from recap_core.request import Prompt, Request, Tuning
from recap_core.rollout import rollout
from recap_core.runs import Run
from recap_core.trace import Trace
from recap_core.video.reader import VideoReader
from tests.numbered_videos import packets
from tests.small_helios import diffusers, embeds, lenient_numpy, stock_pipeline
from tests.test_text import pipeline as text_pipeline  # noqa: F401 (a fixture)

CPU = torch.device("cpu")
SIDE, TOKENS = 64, 16


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("helios")
    stock_pipeline(gamma=1 / 3).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def helios(folder):
    return Helios(folder, torch.float32)


def request_for(helios, blocks, memory, steps=1, width=SIDE):
    backbone = helios.backbone.with_settings(steps, None)
    return Request((Prompt(embeds(1)),), 33 * blocks, width, SIDE, 7, backbone, memory, negative=embeds(2))


def models(helios):
    return HeliosModels(helios, CPU, lambda *_: random_scorer())


def steps_of(request):
    """Distilled takes twice as many for its first block."""
    return (request.blocks + request.backbone.distilled) * request.backbone.stages * request.backbone.steps


def random_scorer():
    dice = torch.Generator().manual_seed(3)
    return lambda frames: torch.rand(
        (len(frames) + 3) // 4, *(side // 16 for side in frames.shape[1:3]), generator=dice
    )


def latents_of(blocks):
    return torch.cat([block.latents for block in blocks], dim=1)


@pytest.mark.parametrize(
    ("variant", "blocks", "settings"),
    [
        ("Base", 2, {"num_inference_steps": 2}),
        ("Mid", 2, {"pyramid_num_inference_steps_list": [2] * 3}),
        ("Distilled", 4, {"pyramid_num_inference_steps_list": [2] * 3, "is_amplify_first_chunk": True}),
    ],
)
def test_neutral_settings_equal_one_call_of_the_stock_pipeline(tmp_path, variant, blocks, settings):
    stock_pipeline(variant).save_pretrained(tmp_path)
    with lenient_numpy():
        stock = diffusers.DiffusionPipeline.from_pretrained(tmp_path, tokenizer=None, text_encoder=None)
    # By itself, it cannot guide a stage that is one patch wide.
    stock.transformer.register_forward_hook(lambda module, inputs, output: (output[0].clone().contiguous(),))
    (video,) = stock(
        prompt_embeds=embeds(1),
        negative_prompt_embeds=embeds(2),
        guidance_scale=1 if variant == "Distilled" else 5,
        width=SIDE,
        height=SIDE,
        num_frames=33 * blocks,
        generator=torch.Generator().manual_seed(7),
        output_type="pt",
        **settings,
    ).frames
    helios, steps = Helios(tmp_path, torch.float32), []
    request = request_for(helios, blocks, BASELINE, steps=2)
    frames = torch.cat([block.frames for block in rollout(models(helios), request, on_stage=steps.append)])
    assert (
        helios.backbone.variant == variant
        and len(steps) == steps_of(request) * (1 + request.backbone.guided)
        and len(frames) == 33 * blocks
    )
    assert torch.equal(frames[: len(video)], (video.movedim(1, -1) * 255).round().byte()) and video.std() > 0.02


class WrittenOut:
    """Each self-attention's output from its input, in float64, with positions worked out from the frame numbers.

    It keeps every token of every clean pass, and looks the bank up among them by sorting all scores so far.
    """

    def __init__(self, transformer, strength, capacity, rows, cols):
        self.strength, self.capacity, self.rows, self.cols = strength, capacity, rows, cols
        self.scores, self.kept, self.errors, self.clean_inputs = torch.empty(0), {}, [], []
        self.hooks = [transformer.register_forward_pre_hook(self.note, with_kwargs=True)]
        self.hooks += [block.attn1.register_forward_hook(self.check) for block in transformer.blocks]

    def note(self, module, args, call):
        self.clean, self.has_anchor = not call["timestep"].any(), call["latents_history_short"].any()
        if self.clean:
            self.clean_inputs.append(call["hidden_states"][0])

    def check(self, layer, args, output):
        x, rotation, current, tokens = args[0], args[3][0].double(), args[4], self.rows * self.cols
        q, k, v = (
            part[0].double().unflatten(1, (2, 12))
            for part in (layer.norm_q(layer.to_q(x)), layer.norm_k(layer.to_k(x)), layer.to_v(x))
        )
        old_k, old_v = self.kept.get(layer, (k[:0], v[:0]))
        if self.clean:
            self.kept[layer] = torch.cat([old_k, k[-current:]]), torch.cat([old_v, v[-current:]])
        held = self.scores[: len(old_k)].argsort(descending=True)[: self.capacity]
        place = torch.stack([0 * held, held % tokens // self.cols, held % self.cols], dim=1)
        at_zero = torch.polar(torch.ones(()).double(), (place[..., None] * torch.tensor([1, 0.01]).double()).flatten(1))
        own = torch.complex(rotation[:, 0:12:2], rotation[:, 12::2])

        def turned(x, turn):
            return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (6, 2))) * turn[:, None]).flatten(-2)

        keys = torch.cat([turned(k, own), turned(old_k[held], at_zero)])
        weights = (torch.einsum("qhd,khd->hqk", turned(q, own), keys) / math.sqrt(12)).exp()
        if self.has_anchor:
            anchor = 2 * (tokens // 4)  # behind the long and the mid history
            assert (own[anchor : anchor + tokens, :2] == 1).all() and own[anchor + tokens, 0] != 1
            weights[..., anchor : anchor + tokens] *= self.strength
        mixed = torch.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdim=True), torch.cat([v, old_v[held]]))
        self.errors.append((layer.to_out[0](mixed.flatten(1).float()) - output[0]).abs().max())


def test_bias_and_bank_equal_a_softmax_written_out(helios):
    transformer = helios.pipeline.transformer
    reference, stock, blocks = WrittenOut(transformer, 5, 24, 4, 8), transformer.attn_processors, []
    try:
        request = request_for(helios, 4, MemorySettings(bank_frames=0.75), width=128)
        for block in rollout(models(helios), request):
            reference.scores = torch.cat([reference.scores, block.scores.flatten()])
            blocks.append(block)
    finally:
        for hook in reference.hooks:
            hook.remove()
    assert len(reference.errors) == 2 * (steps_of(request) + 3) and max(reference.errors) < 1e-5
    assert torch.equal(torch.cat(reference.clean_inputs, dim=1), latents_of(blocks[:3]))
    assert all((block.turnover.admitted // 32 % 9).min() > 0 for block in blocks)
    assert transformer.attn_processors == stock


def test_sink_and_bank_each_act_from_the_second_block_and_offloading_changes_nothing(folder, helios):
    def run(model, memory, offload=False):
        return latents_of(rollout(models(model), request_for(model, 2, memory), Tuning(weights_in_ram=offload)))

    plain = run(helios, BASELINE)
    for memory in (replace(BASELINE, sink_strength=5), replace(BASELINE, bank_frames=1)):
        changed = run(helios, memory)
        assert torch.equal(changed[:, :9], plain[:, :9]) and (changed - plain).abs().max() > 1e-3
    assert torch.equal(run(Helios(folder, torch.float32), memory, offload=True), changed)


def test_the_trace_holds_what_the_bank_does_and_memory_does_not_grow(helios, tmp_path):
    blocks, sizes = [], []

    def on_block(block):
        blocks.append(block.scores)
        if block.index in (3, 4):
            tensors = (x.untyped_storage() for x in gc.get_objects() if type(x) is torch.Tensor and not x.is_meta)
            sizes.append(sum({storage.data_ptr(): storage.nbytes() for storage in tensors}.values()))

    gc.collect()
    request = request_for(helios, 5, MemorySettings())
    trace = generate(models(helios), request, tmp_path / "v.mp4", on_block=on_block, journal=False).trace
    assert sizes[1] - sizes[0] < 16 * 4 * 8 * 8 * 4  # less than half of a block's latents
    assert (VideoReader(tmp_path / "v.mp4").frame_count, len(trace.scores)) == (165, 42)
    for done in range(1, 6):
        scores = torch.stack(blocks[:done])
        best = torch.unravel_index(scores.flatten().argsort(descending=True)[:TOKENS], scores.shape)
        held = trace.held((33 * done) // 4)
        assert torch.equal(held[:, 1:], torch.stack(best[2:], dim=1))
        assert (4 * held[:, 0] - (33 * best[0] + 4 * best[1])).abs().max() <= 2  # in frames


def test_cancelling_restores_the_pipeline(helios, tmp_path):
    def cancel(stage):
        raise KeyboardInterrupt

    transformer = helios.pipeline.transformer
    stock = transformer.attn_processors
    with pytest.raises(KeyboardInterrupt):
        generate(models(helios), request_for(helios, 2, MemorySettings()), tmp_path / "v.mp4", on_stage=cancel)
    assert transformer.attn_processors == stock and "forward" not in vars(transformer)


def test_bfloat16_runs(folder):
    helios = Helios(folder, torch.bfloat16)
    assert latents_of(rollout(models(helios), request_for(helios, 2, MemorySettings()))).std() > 0.1


def test_bad_folders_are_named(folder, tmp_path):
    with pytest.raises(RecapError, match="not a Helios folder"):
        Helios(tmp_path, torch.float32)
    copy = shutil.copytree(folder, tmp_path / "copy")
    weights = copy / "transformer" / "diffusion_pytorch_model.safetensors"
    save_file({k: v.clone() for k, v in load_file(weights).items() if k != "proj_out.bias"}, weights)
    with pytest.raises(RecapError, match=r"lacks proj_out\.bias"):
        Helios(copy, torch.float32)
    weights.write_bytes(b"version https://git-lfs")
    with pytest.raises(RecapError, match="copy cannot be loaded"):
        Helios(copy, torch.float32)
    index = json.loads((copy / "model_index.json").read_text())
    (copy / "model_index.json").write_text(json.dumps(index | {"_class_name": "WanPipeline"}))
    with pytest.raises(RecapError, match="not a Helios folder"):
        Helios(copy, torch.float32)


def run_command(*words):
    return main(["generate", "--backbone", "helios", *map(str, words)])


@pytest.fixture
def words(folder, tmp_path):
    save_file({"prompt_embeds": embeds(1)}, tmp_path / "p.safetensors")
    return ("--checkpoint", folder, "--prompt-embeds", tmp_path / "p.safetensors", "--output", tmp_path / "v.mp4")


def test_an_older_video_is_not_replaced_unasked(helios, tmp_path):
    (tmp_path / "v.mp4").write_text("older")
    with pytest.raises(RecapError, match=r"v\.mp4 exists"):
        generate(models(helios), request_for(helios, 1, MemorySettings()), tmp_path / "v.mp4", on_stage=pytest.fail)
    assert (tmp_path / "v.mp4").read_text() == "older"


def test_the_command_makes_a_video_and_a_trace(words, tmp_path):
    size = ("--seconds", 1.5, "--width", SIDE, "--height", SIDE)
    (tmp_path / "v.mp4").write_text("older")
    run_command(*words, *size, "--overwrite", "--flow", "dis", "--save-trace", tmp_path / "t.safetensors")
    video, trace = VideoReader(tmp_path / "v.mp4"), Trace.load(tmp_path / "t.safetensors")
    assert (video.frame_count, video.fps, trace.capacity, len(trace.scores), trace.fps) == (36, 24, TOKENS, 10, 24)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (("--window", 6), "a window, .* does not apply"),
        (("--save-latents", "x.latent"), "--save-latents does not apply"),
        (("--width", 832, "--height", 480), "multiples of 64"),
        (("--guidance", 5), "built in"),
        (("--steps", 0), "number of steps"),
        (("--backbone", "self-forcing", "--steps", 3), "--steps does not apply"),
    ],
)
def test_the_command_refuses_what_helios_cannot_do(words, extra, message, capsys):
    assert run_command(*words, *extra) == 2 and re.search(message, capsys.readouterr().err)


SMALL = ("--width", SIDE, "--height", SIDE, "--steps", 1, "--bank-frames", 0)


def test_texts_give_the_video_of_their_embeddings(text_pipeline, tmp_path):  # noqa: F811
    wan, expected = text_pipeline
    stock_pipeline("Base", text_dim=4096).save_pretrained(tmp_path / "base")
    shutil.copytree(wan, tmp_path / "base", dirs_exist_ok=True)
    save_file({"prompt_embeds": expected("a fox"), "negative_prompt_embeds": expected("runs")}, tmp_path / "p")

    def video(*prompts):
        output = ("--output", tmp_path / "v.mp4", "--overwrite")
        assert run_command("--checkpoint", tmp_path / "base", *SMALL, "--frames", 9, *output, *prompts) == 0
        return torch.stack([torch.from_numpy(frame).float() for frame in VideoReader(tmp_path / "v.mp4")])

    meant = video("--prompt-embeds", tmp_path / "p")
    both, one = video("--prompt", "a fox", "--negative-prompt", "runs"), video("--prompt", "a fox")
    assert (both - meant).abs().mean() < (one - meant).abs().mean() / 2


def test_a_folder_without_its_text_encoder_uses_wans(folder, tmp_path, monkeypatch):
    copy, sources = shutil.copytree(folder, tmp_path / "copy"), []
    for name in ("tokenizer/tokenizer.json", "text_encoder/config.json"):
        (copy / name).parent.mkdir()
        (copy / name).write_text("{}")
    monkeypatch.setattr(load, "encode_prompts", lambda texts, source, *_: sources.append(source) or [embeds(1)])
    run_command("--checkpoint", copy, "--prompt", "a fox", *SMALL, "--frames", 1, "--output", tmp_path / "v.mp4")
    assert sources == [TEXT_ENCODER_REPO]


@pytest.mark.parametrize("lost", ["scheduler/*", "transformer/*.safetensors", "vae/config.json", "diffusers"])
def test_what_is_missing_is_named_before_the_text_encoder_runs(folder, tmp_path, monkeypatch, capsys, lost):
    copy = shutil.copytree(folder, tmp_path / "copy")
    for file in copy.glob(lost):
        file.unlink()
    if lost == "diffusers":
        monkeypatch.setitem(sys.modules, lost, None)
    monkeypatch.setattr(load, "encode_prompts", lambda *_: pytest.fail("the text encoder ran"))
    assert run_command("--checkpoint", copy, "--prompt", "a fox", *SMALL, "--output", tmp_path / "v.mp4") == 2
    assert lost.split("/")[0] in capsys.readouterr().err.replace(str(tmp_path), "")


def test_the_command_never_writes_over_its_input(words, tmp_path, capsys):
    assert run_command(*words, *SMALL, "--frames", 1, "--save-trace", tmp_path / "p.safetensors", "--overwrite") == 2
    assert "is an input" in capsys.readouterr().err


def test_a_stopped_command_goes_on_from_its_run_alone_to_the_unbroken_video(words, tmp_path, monkeypatch, caplog):
    def interrupt(journal, block, clip):
        add(journal, block, clip)
        if block.index == 1:
            raise KeyboardInterrupt

    add, flags = Journal.add, (*SMALL[:-2], "--frames", 99, "--admission", "random", "--seed", 5)
    assert run_command(*words, *flags) == 0 and "partial" not in caplog.text
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", interrupt)
        assert run_command(*words, *flags, "--overwrite") == 130
    assert str(tmp_path / "v.partial.mp4") in caplog.text and Run.load(tmp_path / "v.run").blocks == 2
    assert packets(tmp_path / "v.partial.mp4") == packets(tmp_path / "v.mp4")[:66]
    assert main(["generate", "--continue", str(tmp_path / "v.run"), "--output", str(tmp_path / "again.mp4")]) == 0
    assert packets(tmp_path / "again.mp4") == packets(tmp_path / "v.mp4")
