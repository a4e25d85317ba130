"""The incremental bank against one that keeps everything. Scores are drawn with many ties and zeros."""

import random

import pytest
import torch

from recap_core.bench.plain import plain_rollout
from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.geometry import Grid, frames_in
from recap_core.memory import MemorySettings
from recap_core.memory.recap import RecapMemory
from recap_core.model.cache import KVCache
from recap_core.model.rope import frame_rope, rotate
from recap_core.model.skeleton import WanShape
from recap_core.presets import SELF_FORCING
from recap_core.request import Models
from tests import golden_cases as golden
from tests import small_models


def tied_scores(draw, *size):
    levels = [0.0] * draw.choice((1, 4, 30)) + [0.5, 1.0, 1.0, 2.0, draw.random()]
    return torch.tensor(draw.choices(levels, k=torch.Size(size).numel())).view(size)


@pytest.mark.parametrize("seed", range(40))
def test_the_cache_holds_the_best_patches_ever_seen_bit_for_bit(seed):
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    grid, sink = Grid(draw.randint(1, 3), draw.randint(1, 4)), draw.randint(0, 4)
    dtype, capacity = draw.choice((torch.float32, torch.bfloat16)), draw.randint(1, 4 * grid.tokens)
    settings = MemorySettings(
        bank_frames=capacity / grid.tokens,
        window=sink + draw.randint(3, 7),
        sink_frames=sink,
        sink_strength=5 if sink else 1,
        positions=draw.choice(("window", "absolute")),
    )
    memory = RecapMemory(settings, SELF_FORCING, grid)
    cache = KVCache(WanShape(dim=128, layers=1), grid, memory.capacity, golden.CPU, dtype)
    scores = tied_scores(draw, 30, grid.rows, grid.cols)
    keys, values = torch.randn(2, scores.numel(), 1, 128, generator=generator).to(dtype)
    keys_at_time_0 = rotate(keys, frame_rope(torch.zeros(30), grid)).to(dtype)

    flat, size = scores.flatten().tolist(), 3 * grid.tokens
    for first in range(0, 30, 3):
        if draw.random() < 0.2:
            memory.cut()
        memory.recall(cache, first, 3)
        seen = [patch for patch in range(sink * grid.tokens, first * grid.tokens) if flat[patch] > 0]
        best = sorted(seen, key=lambda patch: (-flat[patch], patch))[:capacity]
        assert memory.bank.patches.tolist() == best and cache.regions[1] == len(best)
        assert torch.equal(cache.layers[0].values[size : size + len(best)], values[best])
        assert torch.equal(cache.layers[0].keys[size : size + len(best)], keys_at_time_0[best])

        block = slice(first * grid.tokens, first * grid.tokens + size)
        cache.write(0, keys[None, block], keys[None, block], values[None, block])
        memory.observe(first, scores[first : first + 3])


@pytest.mark.parametrize("seed", range(6))
def test_the_rollout_equals_the_plain_method(seed):
    draw = random.Random(seed)
    rows, cols = draw.randint(1, 4), draw.randint(1, 4)
    scores = tied_scores(draw, 15, rows, cols)
    request = small_models.request(
        pictures=frames_in(15),
        width=16 * cols,
        height=16 * rows,
        seed=draw.getrandbits(64),
        memory=MemorySettings(sink_strength=draw.uniform(0.5, 12), bank_frames=draw.randint(1, 3)),
        scores=scores,
    )
    model, each_block = golden.transformer(shape=small_models.SLIM), iter(scores.split(3))
    expected = torch.cat(list(plain_rollout(model, request, lambda latents: next(each_block))), dim=1)
    assert golden.distance(generate(Models(model), request).latents, expected) < 2e-5


def test_a_strength_with_no_sink_to_reinforce_is_refused():
    with pytest.raises(RecapError, match="nothing to reinforce, but the sink strength is 5"):
        RecapMemory(MemorySettings(sink_frames=0), SELF_FORCING, Grid(2, 2))
    assert RecapMemory(MemorySettings(sink_strength=1, sink_frames=0), SELF_FORCING, Grid(2, 2)).sink == 0
