"""Our pass over RAFT's layers against torchvision's, and the rules by which a graph replays it."""

import weakref

import pytest
import torch
from torch.nn import functional
from torchvision.models.optical_flow import raft_large, raft_small

from recap_core.novelty import replay
from recap_core.novelty.flow import Raft, both_ways, load_raft
from tests import golden_cases as golden

pytestmark = pytest.mark.usefixtures("no_grad")


def drifting(count, seed=1, size=(128, 152)):
    scene = functional.interpolate(golden.draw("scene", 1, 3, 30, 30, seed=seed).sigmoid(), 200, mode="bicubic")[0]
    return torch.stack([scene[:, 2 * at :, 5 * at :][:, : size[0], : size[1]] for at in range(count)]).clamp(0, 1)


def seeded(build):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return build().eval()


@pytest.mark.parametrize("kind", ["small", "large", "trained"])
def test_the_flow_is_torchvisions(kind, request):
    if kind == "trained":
        model, iterations = load_raft(request.getfixturevalue("raft_weights")), 12
    else:
        model, iterations = seeded(raft_small if kind == "small" else raft_large), 3
    frames, raft = drifting(3), Raft(model, iterations)
    sources, targets = frames[[1, 2, 0, 1]], frames[[0, 1, 1, 2]]
    expected = model(2 * sources - 1, 2 * targets - 1, iterations)[-1]
    assert expected.abs().mean() > 0.3
    torch.testing.assert_close(torch.cat(both_ways(raft)(frames)), expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(raft(sources[:1], targets[:1]), expected[:1], atol=1e-3, rtol=0)


@pytest.fixture
def recorder(monkeypatch):
    """Stands in for CUDA. Give it what makes a replay from the function that is captured."""
    monkeypatch.setattr(replay, "DEVICE_TYPES", {"cpu"})
    monkeypatch.setattr(replay, "failures", {})
    return lambda record: monkeypatch.setattr(replay, "capture", lambda run, device: record(run))


def test_a_graph_follows_new_frames_and_goes_with_its_video(recorder):
    replays, runs = [], []

    def record(run):
        runs.append(weakref.ref(run))
        return lambda: replays.append(run())

    recorder(record)
    model = seeded(raft_small)
    graphed, eager = both_ways(Raft(model, 1)), both_ways(Raft(model, 1, graphs=False))
    blocks = [drifting(count, seed) for seed, count in enumerate((3, 2, 2, 2, 3, 2))]
    found = [graphed(frames) for frames in blocks]
    torch.testing.assert_close(found, [eager(frames) for frames in blocks], atol=1e-5, rtol=0)
    assert len(replays) == 3 and len(runs) == 1  # its trial, and the two later blocks of its size
    del graphed
    assert runs[0]() is None


def refused(run):
    raise RuntimeError("operation not permitted when stream is capturing")


def stale(run):
    run()
    return lambda: None


@pytest.mark.parametrize("record", [refused, stale])
def test_a_graph_that_fails_is_given_up_once(recorder, record, caplog):
    recorder(record)
    for _ in range(2):
        double = replay.Replayed(lambda x: [2 * x], torch.nn.Identity())
        assert [double(torch.tensor(x))[0] for x in (1.0, 2.0, 3.0)] == [2, 4, 6]
    assert caplog.text.count("without a CUDA graph") == 1
