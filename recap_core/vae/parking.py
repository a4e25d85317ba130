"""A decoder's state on a small card: which part of it waits in RAM, what that costs, and how it comes and goes.

The first steps are *parked*. Each takes all frames of a call before the next step takes any, so its state crosses
the bus once each way, and only its own and a neighbour's are on the device. The price is that all those frames are
alive at once. Frames grow from step to step, so the steps that stay on the device are the last.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..model.transfers import Lane, Ticket
from .carry import PAIR, Carried, Carry, Piece
from .resample import Leave, RejoinDoubled, SpaceDoubling, TimeDoubling
from .tiny import TinyDecoder
from .wan import WanDecoder, convs_of


class Parking(NamedTuple):
    """One way to run a decoder. The first four are bytes."""

    kept: int = 0  # on the device all the time
    work: int = 0  # more on the device while it decodes
    ram: int = 0
    bus: int = 0  # both ways, in each block
    steps: int = 0  # how many are parked
    span: int = 1  # the latent frames that are decoded at once
    ahead: bool = True  # the copies run beside the computation, which takes room for a second step's state


class _Cost(NamedTuple):
    """A step's bytes."""

    state: int
    frames: int  # those of one latent frame, after it
    scratch: int  # beyond the frames, at its peak
    piece: int  # the frames of one piece after it, and those that wait their turn


def parkings(decoder: WanDecoder | TinyDecoder, latent_size: tuple[int, int], block: int) -> list[Parking]:
    """The ways worth choosing from. Each is slower than the one before, and needs less of the device."""
    unit = latent_size[0] * latent_size[1] * next(decoder.parameters()).element_size()
    if isinstance(decoder, TinyDecoder):
        return [Parking(decoder.STATE * unit, decoder.WORK * unit)]
    costs = _costs(decoder, unit)
    ways = [_parking(costs, steps, span, block) for steps in range(len(costs) + 1) for span in range(1, block + 1)]
    ways.sort(key=lambda way: (way.bus, way.kept + way.work, way.span))
    worthwhile: list[Parking] = []
    for way in [*ways, _parking(costs, len(costs), 1, block, ahead=False)]:
        if not worthwhile or way.kept + way.work < worthwhile[-1].kept + worthwhile[-1].work:
            worthwhile.append(way)
    return worthwhile


def _costs(decoder: WanDecoder, unit: int) -> list[_Cost]:
    costs, channels, rate, bypass, waiting = [], decoder.channels, 1, 0, 0
    for step in decoder.steps:
        convs, count, before = list(convs_of(step)), min(rate, PAIR), unit * channels
        state = unit * sum(conv.history * conv.in_channels for conv in convs)
        if isinstance(step, TimeDoubling):
            waiting += (2 * count - PAIR) * (before + bypass)
            rate, scratch = 2 * rate, 4 * count * before
        elif isinstance(step, SpaceDoubling):
            unit, channels = 4 * unit, step.out_channels
            scratch = count * before + 2 * unit * channels
        elif convs:
            channels = convs[-1].out_channels
            # The mixes or products, the new frames to carry, one temporary, and frames that are about to narrow.
            scratch = (2 * count + 3) * max(before, unit * channels) + count * max(0, before - unit * channels)
        else:
            bypass = {Leave: before, RejoinDoubled: 0}.get(type(step), bypass)
            scratch = 6 * before * (next(step.parameters(), None) is not None)
        frame = unit * channels + bypass
        costs.append(_Cost(state, rate * frame, scratch, min(rate, PAIR) * frame + waiting))
    return costs


def _parking(costs: list[_Cost], steps: int, span: int, block: int, ahead: bool = True) -> Parking:
    parked, rest = costs[:steps], costs[steps:]
    peaks = []
    for at, cost in enumerate(parked):
        before, after = parked[max(0, at - 1)], parked[min(at + 1, steps - 1)]
        neighbour = max(before.state, after.state) if ahead else 0
        peaks.append(span * max(before.frames, cost.frames) + cost.scratch + cost.state + neighbour)
    queued = span * parked[-1].frames if parked else 0
    peaks += [queued + cost.piece + cost.scratch for cost in rest]
    kept, ram = (sum(cost.state for cost in part) for part in (rest, parked))
    work = max(peaks) + span * costs[-1].frames
    return Parking(kept, work, ram, 2 * ram * math.ceil(block / span), steps, span, ahead)


class ParkedCarry(Carry):
    """Keeps the state of the parked steps in RAM.

    While a step takes the first half of its pieces, the state of the one before leaves. While it takes the second
    half, that of the next one comes, into the memory just freed. One lane makes the copies in that order.
    """

    def __init__(self, parking: Parking, device: torch.device) -> None:
        super().__init__()
        self._parking, self._device, self._lane = parking, device, Lane(device)
        self._away: Carried = {}
        self._under_way: tuple[Ticket, Carried] | None = None  # keeps the device's side of a copy alive

    def run(self, steps: Sequence[nn.Module], pieces: deque[Piece]) -> list[Tensor]:
        parked = steps[: self._parking.steps]
        try:
            for at, step in enumerate(parked):
                self._park(parked[max(0, at - 1) : at])
                self._fetch([step])  # unless it has been fetched ahead
                if not self._parking.ahead:
                    self._wait()
                count = len(pieces)
                for index in range(count):
                    if index == count // 2 and self._parking.ahead:
                        self._fetch(parked[at + 1 : at + 2])
                    pieces.append(pieces.popleft())
                    step(pieces[-1], self)
                    pieces[-1].settled()
                    pieces += pieces[-1].split()
            self._park(parked[-1:])
        finally:
            self._wait()  # after an error too, or a copy could write into memory that has been given to another
        return super().run(steps[len(parked) :], pieces)

    def take(self, layer: nn.Module, like: Tensor, count: int) -> list[Tensor]:
        if self._under_way and layer in self._under_way[1]:
            self._wait()
        return super().take(layer, like, count)

    def _fetch(self, steps: Sequence[nn.Module]) -> None:
        if layers := [c for step in steps for c in convs_of(step) if c in self._away and c not in self.frames]:
            self._wait()
            for layer in layers:
                self.frames[layer] = [torch.empty_like(frame, device=self._device) for frame in self._away[layer]]
            self._copy(layers, self._away, self.frames)

    def _park(self, steps: Sequence[nn.Module]) -> None:
        if layers := [conv for step in steps for conv in convs_of(step) if conv in self.frames]:
            self._wait()
            for layer in set(layers) - self._away.keys():
                self._away[layer] = [
                    torch.empty(x.shape, dtype=x.dtype, pin_memory=x.is_cuda) for x in self.frames[layer]
                ]
            self._copy(layers, self.frames, self._away)
            for layer in layers:
                del self.frames[layer]

    def _copy(self, layers: Sequence[nn.Module], source: Carried, target: Carried) -> None:
        pairs = [pair for layer in layers for pair in zip(source[layer], target[layer], strict=True)]
        self._under_way = self._lane.copy(pairs, held=True), {layer: self.frames[layer] for layer in layers}

    def _wait(self) -> None:
        """From here on, the device may read what came and reuse the memory of what left."""
        if self._under_way:
            self._under_way[0].wait()
            self._under_way = None
