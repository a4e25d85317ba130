"""Each kind of VAE file against the host's VAE Decode and VAE Encode."""

import pytest
import torch
from safetensors.torch import load_file, save_file

from recap_core.start import build_encoder
from recap_core.vae.carry import Carry
from recap_core.vae.scale import to_model_scale, to_vae_scale
from recap_core.vae.stream import DecoderStream, build_decoder
from recap_core.vae.tiny import MARK, TinyDecoder
from recap_core.vae.wan import WAN_21, WAN_22
from tests import golden_cases as golden
from tests.small_models import vae_weights
from tests.vae import references

pytestmark = pytest.mark.usefixtures("no_grad")
TINY = {
    "taew2_1": (WAN_21, torch.float16),
    "lighttaew2_1": (WAN_21, torch.float32),
    "taew2_2": (WAN_22, torch.float16),
    "lighttaew2_2": (WAN_22, torch.float32),
}
# The host takes taew2_1 for HunyuanVideo's taehv, and multiplies a LATENT by that model's factor.
HUNYUAN_FACTOR = 0.476986


def install(server, name):
    """The file's weights, and a node that loads them."""
    if name in TINY:
        family, dtype = TINY[name]
        weights = golden.seeded_weights(lambda: TinyDecoder(family))
        weights = {key: x.to(dtype) for key, x in (weights | {MARK: torch.full_like(weights[MARK], 0.5)}).items()}
    elif name == "narrow_wan_2.2_vae":
        weights = references.weights(WAN_22)
    else:
        weights = vae_weights(24 if name == "lightvaew2_1" else 4)
    path = server.file(f"models/{'vae_approx' if name.startswith('lighttae') else 'vae'}/{name}.safetensors")
    save_file(weights, path)
    return load_file(path), server.node("ProbeNarrowVae22" if "2.2" in name else "VAELoader", vae_name=path.name)


def load_latent(server, samples):
    name = f"{hash(samples.numpy().tobytes())}.latent"
    save_file({"latent_tensor": samples[None], "latent_format_version_0": torch.empty(0)}, server.file(f"input/{name}"))
    return server.node("LoadLatent", latent=name)


def host_decode(server, loader, samples):
    graph = {"vae": loader, "latent": load_latent(server, samples)}
    graph["decode"] = server.node("VAEDecode", samples=["latent", 0], vae=["vae", 0])
    return graph, server.value(graph, ["decode", 0]).clamp(0, 1)


def test_the_scales_are_the_hosts(server):
    for family in (WAN_21, WAN_22):
        latents = golden.draw("latents", family.channels, 2, 2, 2)
        graph = {"latent": load_latent(server, latents), "scaled": server.node("ProbeToVaeScale", latent=["latent", 0])}
        torch.testing.assert_close(to_vae_scale(latents), server.value(graph, ["scaled", 0])[0])


def as_its_author_feeds_it(name, latents):
    """The LATENT for which VAE Decode hands the file what it was trained on."""
    return {"taew2_1": latents / HUNYUAN_FACTOR, "taew2_2": latents}.get(name, to_vae_scale(latents))


@pytest.mark.parametrize("name", ["narrow_wan_vae", "narrow_wan_2.2_vae", "lightvaew2_1", *TINY])
def test_a_file_decodes_as_in_vae_decode(server, name):
    weights, loader = install(server, name)
    decoder = build_decoder(weights, golden.CPU, torch.float32)
    latents = golden.draw("latents", decoder.channels, 4, 2, 4)
    _, expected = host_decode(server, loader, as_its_author_feeds_it(name, latents))
    assert expected.std() > 0.05
    torch.testing.assert_close(DecoderStream(decoder).floats(latents), expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", ["lightvaew2_1", "narrow_wan_2.2_vae"])
def test_a_file_encodes_as_in_vae_encode(server, name):
    weights, loader = install(server, name)
    encoder, carry = build_encoder(weights, golden.CPU, torch.float32), Carry()
    graph, frames = host_decode(server, loader, golden.draw("latents", encoder.channels, 3, 2, 4))
    graph["encode"] = server.node("VAEEncode", pixels=["decode", 0], vae=["vae", 0])
    found = torch.cat([encoder(2 * part[None] - 1, carry) for part in frames.split([1, 4, 4])], dim=2)
    torch.testing.assert_close(found, to_model_scale(server.value(graph, ["encode", 0])), atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", ["taew2_1", "lighttaew2_1"])
def test_the_sampler_tells_the_tiny_decoders_apart(server, graph, name):
    weights, graph["vae"] = install(server, name)
    graph["sampler"]["inputs"] |= {"model": ["loader", 0], "seconds": 9 / 16}
    graph["parts"] = server.node("GetVideoComponents", video=["sampler", 0])
    latents = to_model_scale(server.value(graph, ["sampler", 1])[0])
    shown = server.value(graph, ["parts", 0])

    def distance(light):
        frames = DecoderStream(build_decoder(weights, golden.CPU, torch.float32, light=light)).floats(latents)
        return torch.nn.functional.avg_pool2d((frames - shown).movedim(-1, 1), 8).abs().mean()  # the video is lossy

    assert distance(name != "taew2_1") < 0.5 * distance(name == "taew2_1")
