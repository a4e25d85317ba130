"""The VAE's Triton kernels: against their plain twins, through whole VAEs, and built for real cards."""

import pytest
import torch

from recap_core.start import build_encoder
from recap_core.vae.between import mix, settle
from recap_core.vae.carry import Carry
from recap_core.vae.wan import WAN_21, WAN_22
from tests import golden_cases as golden
from tests.triton_kernels import build, interpreted
from tests.vae.references import decoded, decoder, encoded, weights


def calls(count, size, dtype, device="cpu"):
    """Each way in which a piece of `count` frames meets a kernel."""

    def some(n):
        return [torch.empty(size, dtype=dtype, device=device) for _ in range(n)]

    bias, gamma = (torch.empty(size[-1], dtype=dtype, device=device) for _ in range(2))
    for frames in (some(count), []):
        yield settle, (some(count + 2), bias, frames)
        yield mix, (some(count + 2), bias, frames, gamma, some(2))
    yield mix, ([], None, some(count), gamma, some(2))


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    ("size", "dtype"),
    [((2, 3, 3, 96), torch.float32), ((1, 1, 3, 640), torch.bfloat16), ((1, 7, 5, 24), torch.float16)],
)
def test_kernels_equal_their_twins(count, size, dtype):
    with interpreted():
        for function, args in calls(count, size, dtype):
            assert function.error(*args) < 1


def test_the_references_hold_through_the_kernels():
    (latents, frames), (given, moments) = decoded(WAN_21, 1, (2, 1, 2)), encoded(WAN_22, 1, (5, 16, 16))
    encoder, carry = build_encoder(weights(WAN_22), golden.CPU, torch.float32), Carry()
    with interpreted() as launches:
        torch.testing.assert_close(decoder(WAN_21)(latents, Carry()).clamp(-1, 1), frames, atol=2e-5, rtol=0)
        found = torch.cat([encoder(piece, carry) for piece in given.split([1, 4], dim=1)], dim=2)
    torch.testing.assert_close(found, moments, atol=2e-5, rtol=0)
    assert launches["_mix"] > 100 and launches["_settle"] > 10


@pytest.mark.parametrize("count", [1, 2])
def test_kernels_build_and_move_whole_vectors(count):
    for function, args in calls(count, (1, 480, 832, 96), torch.bfloat16, "meta"):
        for binary in build(function, *args):
            assert "st.global.v4" in binary.asm["ptx"] and "st.global.b16" not in binary.asm["ptx"]
