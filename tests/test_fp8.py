"""8-bit weights, widened and multiplied as they are. Torch's CPU kernel stands in for a card's."""

import pytest
import torch

from recap_core.generate import generate
from recap_core.model.fp8 import Fp8Linear, multiplies_in_8_bits
from recap_core.request import Models
from tests import golden_cases as golden

WEIGHT, BIAS = golden.draw("weight", 48, 128) / 11, golden.draw("bias", 48)


def test_storage_halves_the_layers_and_stays_close():
    model = golden.transformer(torch.bfloat16, fp8=True)
    sizes = [
        sum(tensor.nbytes for tensor in each.net.blocks.state_dict().values())
        for each in (model, golden.transformer(torch.bfloat16))
    ]
    assert sizes[0] < 0.52 * sizes[1]
    latents = generate(Models(model), golden.request("d_reinforced_sink", pictures=21)).latents
    assert golden.distance(latents, golden.expected("d_reinforced_sink")[:, :6]) < 0.06


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", [0, 1e-2, 1, 1000])
def test_the_8_bit_product_is_close_at_any_size_of_input(dtype, size):
    layer, x = Fp8Linear(WEIGHT, BIAS.to(dtype), narrow=True), size * golden.draw("x", 2, 40, 128).to(dtype)
    found, exact = layer(x), x.float() @ WEIGHT.T + BIAS
    assert found.dtype == dtype
    assert golden.distance(found, exact) < 0.04
    assert torch.equal(found, layer.widened(x)) == (size == 0)


def test_few_tokens_and_odd_sizes_are_widened():
    for weight, tokens in ((WEIGHT, 16), (WEIGHT[:, :120], 80)):
        layer, x = Fp8Linear(weight, BIAS, narrow=True), golden.draw("x", 1, tokens, weight.shape[1])
        assert torch.equal(layer(x), layer.widened(x))


def test_a_kernel_that_is_absent_or_wrong_is_not_used(monkeypatch):
    def absent(*args, **options):
        raise RuntimeError("only supported on CUDA devices with compute capability >= 9.0 or 8.9")

    kernel, check = torch._scaled_mm, multiplies_in_8_bits.__wrapped__
    assert check(golden.CPU, torch.bfloat16)
    for faulty in (absent, lambda *args, **options: kernel(*args[:4], **options)):  # the second drops the bias
        monkeypatch.setattr(torch, "_scaled_mm", faulty)
        assert not check(golden.CPU, torch.bfloat16)
