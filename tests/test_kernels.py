"""The transformer's small operators: each twin against its plain function, and built for real cards."""

import random

import pytest
import torch

from recap_core.model.fingerprint import _Alone
from recap_core.model.kernels import layer
from tests import golden_cases as golden
from tests.triton_kernels import build, interpreted


def calls(dtype, device="cpu", batch=1, length=3, tokens=1560, heads=12):
    """Every way in which the operators are called, for `length` latent frames of `tokens` each."""

    def new(*size, dtype=dtype):
        return torch.empty(size, dtype=dtype, device=device)

    n, dim = length * tokens, 128 * heads
    x, level, levels = new(batch, n, dim), new(1, 1, dim), new(batch, length, dim)
    yield layer.add, (x, x, level)
    yield layer.add_and_modulate, (x, x, None, level, level)
    yield layer.add_and_modulate, (x, x, levels, levels, levels)
    q, rope = new(n, heads, 128), new(n, 1, 64, 2, dtype=torch.float32)
    yield layer.store, (q, q, q, (new(dim), new(dim)), rope, q, q, None)
    yield layer.store, (q, q, q, (new(dim), new(dim)), rope, q, q, new(n, heads, 44))
    yield layer.store, (q, q, q, None, rope, q, q, new(n, heads, 44))
    padded_lse = new(batch, heads, n + 5, dtype=torch.float32)[..., :n].transpose(1, 2)
    tokens_first, heads_first = new(batch, n, heads, 128), new(batch, heads, n, 128).transpose(1, 2)
    for rest, sink in ((tokens_first, tokens_first), (heads_first, heads_first), (heads_first, tokens_first)):
        yield layer.merge, (rest, sink, padded_lse, padded_lse, 1.6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_each_twin_agrees_with_its_plain_function_at_odd_sizes(dtype):
    pick = random.Random(str(dtype)).randint
    with interpreted():
        for heads in (1, 3, 12):
            for function, args in calls(dtype, batch=pick(1, 2), length=pick(1, 3), tokens=pick(1, 3), heads=heads):
                assert function.error(*args) < 1, (function.__name__, heads)


def test_the_kernels_build_for_each_card():
    for function, args in list(calls(torch.bfloat16, "meta"))[2::2]:
        build(function, *args)


def test_each_latent_frame_can_have_its_own_noise_level(no_grad):
    class WithinLatentFrames(_Alone):
        def read(self, layer, q):
            self._keys, self._values, q = (x.view(2, -1, *x.shape[2:]) for x in (self._keys, self._values, q))
            return super().read(layer, q).flatten(0, 1)[None]

    model, latents = golden.transformer(), golden.draw("latents", 1, 16, 2, 4, 6)
    text = model.read_text(golden.embeds()[None])
    together = model.velocity(latents, model.modulation([[0.0, 0.7]]), text, WithinLatentFrames())
    apart = [model.velocity(latents[:, :, [i]], model.modulation([s]), text, _Alone()) for i, s in enumerate((0, 0.7))]
    assert golden.distance(together, torch.cat(apart, 2)) < 1e-5
