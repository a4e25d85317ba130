"""K/V layers in RAM change nothing, however late their copies are made."""

from collections import deque
from types import SimpleNamespace

import pytest
import torch

from recap_core.generate import generate
from recap_core.memory import MemorySettings
from recap_core.model import offload
from recap_core.model.skeleton import WanShape
from recap_core.request import Models
from recap_core.sampling import causal
from recap_core.sampling.fit import Placement
from recap_core.sampling.noise import NoiseAhead, noise
from tests import golden_cases as golden

SHAPE = WanShape(dim=128, ffn_dim=32, layers=4)


class SlowestLane:
    """Makes no copy until one is waited for. On a CPU the real lane is the other extreme, and copies at once."""

    def __init__(self, device):
        self.queue = deque()

    def copy(self, pairs):
        self.queue.append(batch := list(pairs))

        def wait():
            while any(each is batch for each in self.queue):
                for source, target in self.queue.popleft():
                    target.copy_(source)

        return SimpleNamespace(wait=wait)


def rival(policy, blocks):
    memory = MemorySettings(policy, sink_strength=1, bank_frames=0)
    return golden.request("a_self_forcing", memory=memory, pictures=12 * blocks - 3, width=32, height=32)


@pytest.mark.parametrize(
    "make",
    [
        lambda: golden.request("e_novelty_bank", pictures=45),
        lambda: golden.request("x_longlive_early_switch"),
        lambda: rival("memrope", 6),
        lambda: rival("deep-forcing", 9),
    ],
    ids=["bank", "encoding again", "edits in every layer", "edits inside a pass"],
)
def test_any_share_in_ram_gives_the_same_latents(make, monkeypatch):
    models, request = Models(golden.transformer(shape=SHAPE)), make()
    expected, real = generate(models, request).latents, offload.Lane
    for layers, lane in ((1, SlowestLane), (3, SlowestLane), (3, real)):
        monkeypatch.setattr(offload, "Lane", lane)
        monkeypatch.setattr(causal, "place", lambda *_, layers=layers: Placement(layers))
        assert torch.equal(generate(models, request).latents, expected)


def test_noise_drawn_ahead_is_the_seeds_own_in_any_order():
    ahead = NoiseAhead((2, 3))
    for asked in [(1, 0, 0), (1, 0, 1), (1, 1, 0), (1, 1, 1), (2, 2, 0), (2, 3, 0), (2, 3, 1), (2, 3, 1), (2, 7, 0)]:
        assert torch.equal(ahead(*asked), noise(*asked, (2, 3)))
