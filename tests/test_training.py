"""The code that trains the miniature."""

import torch

from recap_core import mini
from recap_core.files import read_tensors
from recap_core.generate import generate
from recap_core.memory.policy import BASELINE
from recap_core.mini.story import Story
from recap_core.model.load import build_transformer
from recap_core.presets import FOUR_STEPS
from recap_core.request import Models
from recap_core.sampling.noise import noise
from training.backbone import ROTA
from training.export import TEXT_INPUT
from training.run import train
from training.student import SHAPE, Student, Window, prompt_rows


def test_training_gives_files_like_the_shipped_ones(tmp_path):
    train(tmp_path, steps=ROTA.index("first") + 1)  # every kind of lesson once
    for shipped in (mini.CHECKPOINT, mini.VAE, mini.PROMPTS):
        made, wanted = read_tensors(tmp_path / shipped.name), read_tensors(shipped)
        assert {k: (v.shape, v.dtype) for k, v in made.items()} == {k: (v.shape, v.dtype) for k, v in wanted.items()}
        assert all(tensor.isfinite().all() for tensor in made.values())
    torch.testing.assert_close(made, wanted)  # the prompts are not trained


def test_training_sees_a_cut_as_the_rollout_does(no_grad):
    weights = read_tensors(mini.CHECKPOINT)
    models = Models(build_transformer(weights, torch.device("cpu"), torch.float32))
    latents = generate(models, Story(blocks=(1, 1, 1, 1)).request(3, BASELINE)).latents

    student = Student()
    student.net.load_state_dict(weights | {TEXT_INPUT: weights[TEXT_INPUT][:, : SHAPE.text_dim]})
    empty, ball = (prompt_rows(torch.tensor([0]), torch.tensor([subject])) for subject in (0, 1))
    opening = student.remember(latents[None, :, :3], empty, Window((0, 1, 2)))
    sink, block = [(k[:, :64], v[:, :64]) for k, v in opening], torch.zeros(1, 16, 3, 16, 16)
    for step, sigma in enumerate(FOUR_STEPS):
        noisy = block.lerp(noise(3, 1, step, block.shape), sigma)
        block = student.predict(noisy, torch.tensor([sigma]), ball, Window((3, 4, 5), (0,), sink))
    assert (block[0] - latents[:, 3:6]).square().mean().sqrt() < 0.03
