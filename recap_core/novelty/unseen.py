"""Admission of the unseen: a patch scores by how unlike it is to everything that the sink and the bank hold.

Frames are shrunk until a patch is 4x4 pixels, and their light is brought back to the sink's. The sink counts at
every offset, so a moving camera finds the same scenery again. Shapes never depend on the data, and a block waits
for the device once, for its scores.
"""

import torch
from torch import Tensor
from torch.nn import functional

from ..files import check_tensor
from ..geometry import PATCH
from .light import Light, flickers
from .rule import Scorer, State, last_of_each
from .shares import bank_room, survivors
from .windows import SIDE, nearest, shrink, windows

ALIKE = 0.03  # closer than this, as a root mean square of colours in 0..1, two patches are the same
COPY = 0.015  # and closer than this to a patch of the bank, one adds nothing to it
DETAIL = 0.06  # the most that contrast can add to a patch, so that edges do not outrank plain colour
CROWDING = 0.25  # the nth look-alike in a latent frame scores n to the minus this of what it would alone
GROWTH = 1.5  # what has grown this much stranger since it was stored, as by fading in, counts afresh
MOST_FRAMES = 4  # of a larger bank only the best are compared with, so that time and state stay small


class UnseenScorer(Scorer):
    rule = "unseen"

    def __init__(self, seed: int = 0, bank_frames: float = 1.0) -> None:
        self._bank_frames = min(bank_frames, MOST_FRAMES)
        self._sink: Tensor | None = None  # [3, h, w] bytes
        self._light, self._previous = Light(torch.empty(0)), torch.empty(0)
        # The bank's patches, best first, with their scores and how far from the sink their kind was when it was new.
        self._held = self._scores = self._strangeness = torch.empty(0)
        self._scenes, self._begun = torch.empty(0), 0  # the scene of each of those, and how many there have been

    def __call__(self, frames: Tensor) -> Tensor:
        small, scores = shrink(last_of_each(frames)), []
        if self._sink is None:
            scores.append(self._take_as_sink(small[0]))
        else:
            small = torch.cat([self._previous, small])
        if len(small) > 1:
            assert self._sink is not None
            sink = windows(self._sink / 255, 1)
            for frame, flicker in zip(small[1:], flickers(small), strict=True):
                self._light = self._light.follow(frame, flicker, sink)
                scores.append(self._score(frame, sink))
        self._previous = small[-1:]
        return torch.stack(scores).unflatten(1, (frames.shape[1] // PATCH, -1)).cpu()

    def new_scene(self) -> None:
        self._sink = None

    def state(self) -> State:
        assert self._sink is not None
        held = {"held": self._held, "scores": self._scores, "strangeness": self._strangeness}
        held |= {"scenes": self._scenes, "begun": torch.tensor(self._begun)}
        return {
            name: part.to("cpu", copy=True)
            for name, part in {"sink": self._sink, "light": self._light.mix, **held}.items()
        }

    def restore(self, state: State, last_frame: Tensor) -> None:
        self._begun = int(state["begun"])
        state = {name: part.to(last_frame.device) for name, part in state.items()}
        self._sink, self._light, self._previous = state["sink"], Light(state["light"]), shrink(last_frame[None])
        self._held, self._scores, self._strangeness = state["held"], state["scores"], state["strangeness"]
        self._scenes, room = state["scenes"], bank_room(self._bank_frames, len(windows(self._previous[0], SIDE)))
        check_tensor(self._sink, torch.uint8, *self._previous.shape[1:])
        check_tensor(self._light.mix, torch.float32, 4, 3)
        check_tensor(self._held, torch.half, room, SIDE * SIDE, 3)
        for column in (self._scores, self._strangeness, self._scenes):
            check_tensor(column, torch.int32 if column is self._scenes else torch.float32, room)
        if self._begun < 1:
            raise ValueError("no scene has begun")

    def _score(self, frame: Tensor, sink: Tensor) -> Tensor:
        patches = self._light.undo(windows(frame, SIDE))
        known = self._light.clip(torch.cat([sink, self._held]))
        looks, sink, held = _look(torch.cat([patches, known]).clamp(0, 1)).split(
            [len(patches), len(sink), len(self._held)]
        )
        from_sink = nearest(looks, sink)[1]
        outgrown = from_sink[:, None] > GROWTH * self._strangeness  # so is an empty place, at strangeness 0
        from_bank, kin = _distances(looks, held).masked_fill(outgrown, torch.inf).min(dim=1)
        around = _surroundings(from_sink.view(frame.shape[1] // SIDE, -1))
        fires = (from_sink > ALIKE) & (from_bank > COPY)
        scores = (_thin_out(looks, from_sink.minimum(from_bank) * fires) * around).sqrt()
        scores = scores * (scores > ALIKE)  # such as a highlight that flicker has clipped
        self._keep(patches, scores, torch.where(from_bank < from_sink / 2, self._strangeness[kin], from_sink))
        return scores

    def _take_as_sink(self, frame: Tensor) -> Tensor:
        patches = windows(frame, SIDE)
        if not len(self._held):
            self._scores = self._strangeness = frame.new_zeros(bank_room(self._bank_frames, len(patches)))
            self._held = frame.new_zeros(len(self._scores), *patches.shape[1:], dtype=torch.half)
            self._scenes = torch.zeros_like(self._scores, dtype=torch.int32)
        else:  # a new scene: what is held stays known, however it compares with the new sink
            self._held, self._strangeness = self._light.shine(self._held.float()).half(), (self._scores > 0).float()
        self._sink, self._light = (frame * 255).round().byte(), Light(torch.eye(4, 3, device=frame.device))
        self._begun += 1
        return frame.new_zeros(len(patches))

    def _keep(self, patches: Tensor, scores: Tensor, strangeness: Tensor) -> None:
        """The bank's own rule, on the device."""
        scenes = functional.pad(self._scenes, (0, len(scores)), value=self._begun)
        scores = torch.cat([self._scores, scores])
        best = survivors(scores, scenes, self._begun, len(self._scores))
        self._scores, self._scenes = scores[best], scenes[best]
        self._held = torch.cat([self._held, patches.half()])[best]
        self._strangeness = torch.cat([self._strangeness, strangeness])[best] * (self._scores > 0)


def _look(patches: Tensor) -> Tensor:
    """A patch's mean colour plus its detail, softly limited. Distances between these are root mean squares."""
    mean = patches.mean(dim=1, keepdim=True)
    detail = patches - mean
    limit = (1 + detail.square().mean(dim=(1, 2), keepdim=True) / DETAIL**2).rsqrt()
    return (mean - 0.5 + detail * limit).flatten(1) / (3 * SIDE * SIDE) ** 0.5


def _distances(a: Tensor, b: Tensor) -> Tensor:
    return torch.cdist(a, b, compute_mode="use_mm_for_euclid_dist")


def _surroundings(from_sink: Tensor) -> Tensor:
    """How strange each patch is with its neighbours. The body of a subject beats its rim, and a stray speck."""
    around = functional.avg_pool2d(from_sink[None], 3, 1, 1, count_include_pad=False)[0]
    return around.minimum(from_sink).flatten()


def _thin_out(looks: Tensor, novelty: Tensor) -> Tensor:
    """A plain subject still gets in whole, but a lawn of look-alikes does not drive out everything else."""
    rank = novelty.argsort(descending=True, stable=True).argsort()
    ahead = (_distances(looks, looks) < novelty[:, None] / 2) & (rank < rank[:, None])
    return novelty * (1 + ahead.sum(dim=1)) ** -CROWDING
