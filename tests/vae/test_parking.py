"""A decoder whose state waits in RAM: its frames, its copies and its memory."""

from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch

from recap_core.bench.count import _Counter
from recap_core.vae import parking
from recap_core.vae.parking import Parking, parkings
from recap_core.vae.stream import DecoderStream, build_decoder
from recap_core.vae.tiny import TinyDecoder
from recap_core.vae.wan import WAN_21, WAN_22, WanDecoder
from tests import golden_cases as golden
from tests.vae.references import FAMILIES, decoder

pytestmark = pytest.mark.usefixtures("no_grad")
META = torch.device("meta")


class LateLane:
    """The slowest lane there can be: a target is garbage until its copy is waited for."""

    def __init__(self):
        self.queued, self.moved = [], 0

    def copy(self, pairs, held=True):
        for _, target in pairs:
            self.moved += target.fill_(torch.nan).nbytes
        self.queued += pairs
        return SimpleNamespace(wait=self.finish)

    def finish(self):
        while self.queued:
            source, target = self.queued.pop(0)
            target.copy_(source)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_parking_changes_no_bit_and_moves_what_it_says(family, monkeypatch):
    decode, blocks = decoder(family), golden.draw("latents", family.channels, 6, 1, 2).split(2, dim=1)
    expected, ways = DecoderStream(decode).floats(torch.cat(blocks, dim=1)), parkings(decode, (1, 2), 2)
    everything = Parking(bus=2 * ways[0].kept, steps=len(decode.steps), span=2)
    for way in (ways[1], ways[-1], everything):
        lane = LateLane()
        monkeypatch.setattr(parking, "Lane", lambda device, lane=lane: lane)
        stream = DecoderStream(decode, way)
        found = [stream.floats(block) for block in blocks[:2]]
        lane.moved = 0
        assert torch.equal(torch.cat([*found, stream.floats(blocks[2])]), expected)
        assert lane.moved == way.bus and not lane.queued


def blank(build):
    with META:
        return build_decoder(build().state_dict(), META, torch.bfloat16)


@pytest.mark.parametrize(
    ("build", "size", "choice"),
    [
        (WanDecoder, (60, 104), 0),
        (WanDecoder, (60, 104), -2),
        (WanDecoder, (60, 104), -1),
        (lambda: WanDecoder(256, WAN_22), (44, 80), -1),
        (lambda: TinyDecoder(WAN_21), (60, 104), 0),
    ],
)
def test_the_estimate_is_just_over_the_counted_peak(build, size, choice):
    decode = blank(build)
    way = parkings(decode, size, 3)[choice]
    with torch.inference_mode(), _Counter() as counter:
        DecoderStream(decode, way)(torch.empty(decode.channels, 3, *size, device=META))
    assert 1 <= (way.kept + way.work) / counter.peak < 1.2


def test_each_way_moves_more_and_needs_less():
    ways = parkings(blank(WanDecoder), (60, 104), 3)
    assert ways[0].bus == 0 and all(way.kept + way.ram == ways[0].kept for way in ways)
    assert all(a.bus <= b.bus and a.kept + a.work > b.kept + b.work for a, b in pairwise(ways))
    assert any(way.bus == 2 * way.ram and way.ram > 0.4 * ways[0].kept for way in ways)
