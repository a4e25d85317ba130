"""The streaming VAE against diffusers' whole-clip one."""

import pytest
import torch
from diffusers import AutoencoderKLWan
from diffusers.loaders.single_file_utils import convert_wan_vae_to_diffusers

from recap_core.errors import RecapError
from recap_core.vae.layers import Carry
from recap_core.vae.stream import DecoderStream, build_decoder
from recap_core.vae.wan import WanEncoder, build_wan_half
from tests import golden_cases as golden
from tests.small_models import vae_weights

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture(scope="module")
def reference():
    vae = AutoencoderKLWan(base_dim=8).eval()
    vae.load_state_dict(convert_wan_vae_to_diffusers(dict(vae_weights(8))))
    return vae


def statistics(reference):
    return (torch.tensor(x).view(16, 1, 1, 1) for x in (reference.config.latents_mean, reference.config.latents_std))


# On a CPU, a batch of two takes the 3D convolution that cuDNN runs.
@pytest.mark.parametrize(("batch", "size"), [(1, (7, 4, 6)), (1, (1, 2, 2)), (2, (4, 6, 2))])
def test_decoder_equals_whole_clip_decode(reference, batch, size):
    mean, std = statistics(reference)
    latents = golden.draw("latents", batch, 16, *size)
    expected = reference.decode(latents * std + mean).sample.movedim(1, -1)

    decoder, carry = build_decoder(vae_weights(8), golden.CPU, torch.float32), Carry()
    found = torch.cat([decoder(frame, carry) for frame in latents.split(1, dim=2)], dim=1)
    assert (expected.abs() < 1).float().mean() > 0.9
    torch.testing.assert_close(found.clamp(-1, 1), expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("in_ram", [False, True])
@pytest.mark.parametrize("pieces", [[3, 3], [1, 1, 4], [6]])
def test_stream_gives_the_same_bytes_however_it_is_fed(reference, pieces, in_ram):
    mean, std = statistics(reference)
    latents = golden.draw("latents", 16, 6, 4, 4)
    expected = (reference.decode((latents * std + mean)[None]).sample[0].movedim(0, -1) + 1) * 127.5

    stream = DecoderStream(build_decoder(vae_weights(8), golden.CPU, torch.float32), in_ram)
    found = torch.cat([stream(piece) for piece in latents.split(pieces, dim=1)])
    assert found.dtype == torch.uint8
    assert (found - expected).abs().max() < 0.51


@pytest.mark.parametrize("batch", [1, 2])
def test_encoder_equals_whole_clip_encode(reference, batch):
    mean, std = statistics(reference)
    pictures = golden.draw("pictures", batch, 13, 32, 48, 3).tanh()
    expected = (reference.encode(pictures.movedim(-1, 1)).latent_dist.mode() - mean) / std

    encoder, carry = build_wan_half(WanEncoder, vae_weights(8), golden.CPU, torch.float32, "VAE"), Carry()
    found = torch.cat([encoder(piece, carry) for piece in pictures.split([1, 4, 4, 4], dim=1)], dim=2)
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)


def test_other_weights_are_refused():
    with pytest.raises(RecapError, match=r"sd\.safetensors is not a Wan 2\.1 VAE"):
        build_decoder({"decoder.conv_in.weight": torch.zeros(1)}, golden.CPU, torch.float32, "sd.safetensors")
    lacking = {key: value for key, value in vae_weights().items() if key != "conv2.bias"}
    with pytest.raises(RecapError, match=r"lacks conv2\.bias"):
        build_decoder(lacking, golden.CPU, torch.float32)
