"""The compiled forward: one graph for a whole run, and the same video."""

import logging
from functools import partial

import pytest
import torch

from recap_core.generate import generate
from recap_core.model.compiled import CompiledTrunk
from recap_core.request import Models, Tuning
from recap_core.sampling import causal
from tests import golden_cases as golden


@pytest.fixture
def run_compiled(monkeypatch):
    def run(name, backend, **changes):
        monkeypatch.setattr(causal, "CompiledTrunk", partial(CompiledTrunk, backend=backend))
        latents = generate(models, golden.request(name, **changes), tuning=Tuning(compile=True)).latents
        assert golden.distance(latents, golden.expected(name)[:, : latents.shape[1]]) < golden.TOLERANCE

    models = Models(golden.transformer())
    torch._dynamo.reset()
    return run


def test_one_graph_serves_every_pass_of_every_block_and_the_next_run(run_compiled):
    graphs, calls = [], []

    def backend(graph, inputs):
        graphs.append(graph)
        return lambda *args: calls.append(1) or graph(*args)

    run_compiled("e_novelty_bank", backend)
    assert (len(graphs), len(calls)) == (1, 10 * 5 - 1)
    run_compiled("e_novelty_bank", backend, pictures=21)
    assert len(graphs) == 1


def test_the_graph_survives_functionalisation(run_compiled):
    """Inductor's front end rewrites the cache's in-place writes. They must still land."""
    run_compiled("e_novelty_bank", "aot_eager")


def test_a_run_goes_on_where_compiling_fails(run_compiled, caplog):
    def backend(graph, inputs):
        raise RuntimeError("no Triton here")

    with caplog.at_level(logging.WARNING):
        run_compiled("d_reinforced_sink", backend)
    assert caplog.text.count("goes on without it") == 1
