"""LongLive 2.0's checkpoint and VAE at their published size, with random weights, through the five nodes."""

import os
import shutil
from functools import partial

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from recap_core.bench.workload import random_weights
from recap_core.model.skeleton import WanSkeleton
from recap_core.vae.wan import WAN_22, WanDecoder, WanEncoder
from recap_core.video.reader import VideoReader
from tests.host.server import Server
from tests.longlive2.real_size import DECODER_WIDTH, ENCODER_WIDTH, SHAPE

pytestmark = [
    pytest.mark.host,
    pytest.mark.skipif("RECAP_REAL_SIZE" not in os.environ, reason="it takes 12 GB of disk and 15 GB of RAM"),
]


def in_bfloat16(build, prefix=""):
    return {prefix + key: weight.bfloat16() for key, weight in random_weights(build).items()}


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path, "--bf16-unet", "--bf16-vae")
    try:
        checkpoint = server.file("models/diffusion_models/model_bf16.pt")
        torch.save({"generator": in_bfloat16(partial(WanSkeleton, SHAPE), "model.")}, checkpoint)
        assert checkpoint.stat().st_size == pytest.approx(10e9, rel=0.01)
        halves = partial(WanDecoder, DECODER_WIDTH, WAN_22), partial(WanEncoder, ENCODER_WIDTH, WAN_22)
        save_file(in_bfloat16(halves[0]) | in_bfloat16(halves[1]), server.file("models/vae/wan2.2_vae.safetensors"))
        yield server
    finally:
        server.stop()
        shutil.rmtree(tmp_path / "models")


def test_two_blocks_from_an_image(server):
    Image.radial_gradient("L").convert("RGB").save(server.file("input/start.png"))
    node = server.node
    graph = {
        "loader": node("RecapLoadCausalBackbone", checkpoint="model_bf16.pt", backbone="longlive-2"),
        "sink": node("RecapSinkReinforce", model=["loader", 0]),
        "bank": node("RecapNoveltyBank", model=["sink", 0], flow="dis"),
        "clip": node("ProbeSeededEncoder"),
        "text": node("RecapTimeline", clip=["clip", 0], timeline="a fox\n1s scene: a stream"),
        "vae": node("VAELoader", vae_name="wan2.2_vae.safetensors"),
        "image": node("LoadImage", image="start.png"),
        "start": node("RecapStartFromPicture", image=["image", 0]),
        "shown": node("RecapBankVisualizer", video=["sampler", 0], trace=["sampler", 2]),
    }
    links = {"model": ["bank", 0], "positive": ["text", 0], "vae": ["vae", 0], "start": ["start", 0]}
    graph["sampler"] = node("RecapAutoregressiveSampler", **links, seconds=61 / 24, width=64, height=64)
    frames = list(VideoReader(server.saved(server.run(graph), "sampler")))
    assert len(frames) == 61 and min(frame.std() for frame in frames) > 1
    log = server.log.read_text().lower()
    assert not any(complaint in log for complaint in ("unet missing", "unet unexpected", "missing vae keys"))
