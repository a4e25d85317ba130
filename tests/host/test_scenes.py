"""Scenes, timed pins and opening images inside a real ComfyUI."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from PIL import Image

from recap_core.generate import generate
from recap_core.job.build import Reference, build_request
from recap_core.request import Models, Prompt
from recap_core.start import build_encoder
from tests import golden_cases as golden
from tests import small_models
from tests.host.server import NodeError
from tests.host.test_directing import latents
from tests.host.workflows import change

pytestmark = pytest.mark.host

IMAGE = np.random.default_rng(0).integers(0, 256, (48, 80, 3), np.uint8)


def storyboard(server, graph):
    """A second scene that opens on an image at block 2. The image is also pinned from block 3."""
    Image.fromarray(IMAGE).save(server.file("input/still.png"))
    prompts = {"earlier": ["text", 0], "prompt": ["later", 0]}
    return change(graph, "sampler", positive=["shot", 0], pins=["pin", 0]) | {
        "still": server.node("LoadImage", image="still.png"),
        "later": server.node("ProbeConditioning", name="prompt.1"),
        "shot": server.node("RecapPromptAt", **prompts, time="1.3s", scene=True, image=["still", 0]),
        "pin": server.node("RecapPinReference", image=["still", 0], time="0:02"),
    }


def test_a_storyboard_equals_the_cores_and_a_later_pin_reuses_what_precedes_it(server, graph):
    graph, small = storyboard(server, graph), small_models.models()
    encoder = build_encoder(small_models.vae_weights(), golden.CPU, torch.float32)
    request = build_request(
        small_models.request(width=80, seed=7).video,
        (Prompt(golden.embeds()), Prompt(golden.embeds("prompt.1", 7), 1.3, scene=True, image=IMAGE)),
        pins=[Reference(IMAGE, seconds=2)],
        open_encoder=lambda: nullcontext(encoder),
    )
    expected = generate(Models(golden.transformer(), small.decoder, small.scorer), request).latents

    server.run(change(graph, "pin", time="0:30"))
    (said,) = server.run(graph).outputs["sampler"]["recap_text"]
    assert "Reused 2.1 s" in said and "15 from 0:02.06" in said and "opens a scene on its image at 0:01.31" in said
    assert golden.distance(latents(server, graph), expected) < golden.TOLERANCE
    with pytest.raises(NodeError, match="is not a time"):
        server.run(change(graph, "pin", time="soon"))


def test_an_image_is_encoded_after_another_model_was_collected(server, graph):
    graph = change(storyboard(server, graph), "sampler", positive=["collected", 0], seed=8)
    graph["collected"] = server.node("ProbeCollected", text=["shot", 0])
    (said,) = server.run(graph).outputs["sampler"]["recap_text"]
    assert "opens a scene on its image" in said
