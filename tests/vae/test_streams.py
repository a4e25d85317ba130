"""The streaming VAEs against diffusers' whole-clip ones."""

import math

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.start import build_encoder
from recap_core.vae.carry import Carry
from recap_core.vae.stream import DecoderStream, build_decoder
from recap_core.vae.tiny import TinyDecoder, came_from_float16
from recap_core.vae.wan import WAN_21, WAN_22, WanDecoder
from tests import golden_cases as golden
from tests.vae.references import FAMILIES, decoded, decoder, encoded, weights

pytestmark = pytest.mark.usefixtures("no_grad")
families = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
LIGHT_VAE_WIDTH = 24


def tiny(family, dtype=torch.float16):
    stored = {key: x.to(dtype) for key, x in golden.seeded_weights(lambda: TinyDecoder(family)).items()}
    return build_decoder(stored, golden.CPU, torch.float32)


@families
@pytest.mark.parametrize(("batch", "size"), [(1, (7, 4, 6)), (1, (1, 2, 2)), (2, (4, 3, 1))])
def test_decoder_equals_whole_clip_decode(family, batch, size):
    (latents, expected), decode, carry = decoded(family, batch, size), decoder(family), Carry()
    found = torch.cat([decode(one, carry) for one in latents.split(1, dim=2)], dim=1)
    torch.testing.assert_close(found.clamp(-1, 1), expected, atol=2e-5, rtol=0)
    assert (decode.channels, decode.stride) == (latents.shape[1], expected.shape[2] / size[1])


@families
def test_the_layers_that_train_give_the_same(family):
    (latents, expected), decode = decoded(family, 2, (4, 3, 1)), WanDecoder(8, family)
    decode.load_state_dict(weights(family), strict=False)
    with torch.enable_grad():
        torch.testing.assert_close(decode(latents, Carry()).clamp(-1, 1), expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("pieces", [[3, 4], [1, 1, 5], [7]])
def test_stream_gives_the_same_frames_however_it_is_fed(pieces):
    latents, expected = (x[0] for x in decoded(WAN_21, 1, (7, 4, 6)))
    stream = DecoderStream(decoder(WAN_21))
    *first, last = latents.split(pieces, dim=1)
    found = [*map(stream, first), 255 * stream.floats(last)]
    assert all(part.dtype == torch.uint8 for part in found[:-1])
    error = (torch.cat(found) - (expected + 1) * 127.5).abs()
    assert error.max() < 0.51 and error[-1].max() < 0.01


@families
@pytest.mark.parametrize("batch", [1, 2])
def test_encoder_equals_whole_clip_encode(family, batch):
    frames, expected = encoded(family, batch, (13, 32, 48))
    encoder, carry, given = build_encoder(weights(family), golden.CPU, torch.float32), Carry(), frames.clone()
    found = torch.cat([encoder(piece, carry) for piece in given.split([1, 4, 4, 4], dim=1)], dim=2)
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)
    assert (encoder.channels, encoder.stride) == (expected.shape[1], 32 / expected.shape[3])
    assert torch.equal(given, frames)


def test_light_vae_is_a_narrow_wan_vae():
    latents, expected = decoded(WAN_21, 1, (3, 2, 2), LIGHT_VAE_WIDTH)
    found = decoder(WAN_21, width=LIGHT_VAE_WIDTH)(latents, Carry())
    torch.testing.assert_close(found.clamp(-1, 1), expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize(("dtype", "levels"), [(torch.bfloat16, 1.5), (torch.float16, 0.2)])
def test_half_precision_stays_close(dtype, levels):
    latents, expected = decoded(WAN_21, 1, (3, 2, 2), LIGHT_VAE_WIDTH)
    found = decoder(WAN_21, dtype, LIGHT_VAE_WIDTH)(latents, Carry()).clamp(-1, 1)
    assert (found - expected).abs().mean() * 127.5 < levels


@families
@pytest.mark.parametrize("build", [decoder, tiny])
def test_a_latent_frame_is_seen_for_just_as_long_as_the_reach_says(build, family):
    """NaN shows every frame that depends on it, however slightly. A stream that starts after it must catch up."""
    decode = build(family)
    latents = golden.draw("latents", family.channels, 2 + decode.reach + 2, 1, 1)
    latents[:, 1] = math.nan
    whole, late = (DecoderStream(decode).floats(latents[:, start:]) for start in (0, 2))
    assert whole[-12].isnan().all()
    assert torch.equal(whole[-8:], late[-8:])


@pytest.mark.parametrize("cast", [torch.float32, torch.bfloat16])
def test_a_files_precision_shows_after_the_host_has_cast_it(cast):
    weight = 0.02 * golden.draw("weight", 256, 512, 3, 3)
    assert came_from_float16(weight.half().to(cast)) and not came_from_float16(weight.to(cast))


def test_other_weights_and_latents_are_refused():
    with pytest.raises(RecapError, match=r"sd\.safetensors is not a Wan 2\.1 VAE"):
        build_decoder({"decoder.conv_in.weight": torch.zeros(1)}, golden.CPU, torch.float32, "sd.safetensors")
    lacking = {key: value for key, value in weights(WAN_21).items() if key != "conv2.bias"}
    with pytest.raises(RecapError, match=r"lacks conv2\.bias"):
        build_decoder(lacking, golden.CPU, torch.float32)
    with pytest.raises(RecapError, match=r"VAE is for Wan 2\.2, with 48 channels, and the latents have 16"):
        DecoderStream(decoder(WAN_22))(torch.zeros(16, 1, 2, 2))
