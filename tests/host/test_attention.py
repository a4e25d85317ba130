"""The host's choice of attention reaches the core."""

import pytest
import torch

from tests.host.test_sampler import latents
from tests.host.workflows import change

pytestmark = pytest.mark.host


def choosing(server, graph, function):
    return graph | {"attention": server.node("ProbeAttention", model=["sink", 0], function=function)}


@pytest.mark.parametrize(
    ("function", "answer"),
    [
        ("as started", "exact False"),
        ("attention_pytorch", "exact True"),
        ("attention_sage", "sage True"),
        ("attention_comfy_kitchen_int8", "int8 True"),
        ("attention3_sage", "exact False"),
    ],
)
def test_each_of_the_hosts_functions_is_followed_if_it_can_be(server, graph, function, answer):
    if "int8" in function and not server.get("/object_info/ModelAttentionBackend"):
        pytest.skip("this ComfyUI has no int8 attention")
    graph = choosing(server, graph, function) | {"say": server.node("PreviewAny", source=["attention", 1])}
    assert server.run(graph).outputs["say"]["text"] == [answer]


def test_where_the_choice_cannot_run_the_video_is_exact_and_the_log_says_so(server, graph):
    graph = change(choosing(server, graph, "attention_sage"), "sampler", model=["attention", 0], seconds=21 / 16)
    assert torch.equal(latents(server, graph), latents(server, change(graph, "sampler", model=["sink", 0])))
    assert "because sage attention cannot be used" in server.log.read_text()
