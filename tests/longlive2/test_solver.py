"""The solver, against diffusers' scheduler."""

import numpy as np
import pytest
import torch
from diffusers import UniPCMultistepScheduler

from recap_core.presets import LONGLIVE_2
from recap_core.sampling.solvers import UniPC
from tests import golden_cases as golden


def velocity(sample, sigma):
    return (sample * (1 + sigma)).sin() + sample.flip(0)


def ours(sigmas, noise, source=None, begin=0):
    solver, clean = UniPC(sigmas, lambda step: noise), source
    for step in range(begin, len(sigmas)):
        noisy = solver.noisy(step, clean)
        clean = noisy - sigmas[step] * velocity(noisy, sigmas[step])
    return clean


def theirs(sigmas, sample):
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True)
    scheduler.set_timesteps(len(sigmas))
    scheduler.sigmas = torch.tensor([*sigmas, 0.0])
    for timestep, sigma in zip(scheduler.timesteps, sigmas, strict=True):
        sample = scheduler.step(velocity(sample, sigma), timestep, sample).prev_sample
    return sample


@pytest.mark.parametrize("seed", range(6))
def test_any_levels_from_noise_or_from_a_source(seed):
    sigmas = sorted(np.random.default_rng(seed).uniform(0.1, 0.99, seed + 2).tolist(), reverse=True)
    noise, source = golden.draw("noise", 2, 4, 3, 3, seed=seed), golden.draw("source", 2, 4, 3, 3)
    assert golden.distance(ours(sigmas, noise), theirs(sigmas, noise)) < 1e-4
    mixed = (1 - sigmas[1]) * source + sigmas[1] * noise
    assert golden.distance(ours(sigmas, noise, source, begin=1), theirs(sigmas[1:], mixed)) < 1e-4


def test_the_model_is_told_whole_timesteps():
    assert [1000 * LONGLIVE_2.told(sigma) for sigma in LONGLIVE_2.sigmas] == [999, 937, 833, 624]
