"""Novelty from forward-backward flow: a patch is new where the frame before has nothing that explains it.

Frames are compared at half resolution, and every distance here is in those pixels.
`docs/method.md` sets the rule out and says which parts are the paper's.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..files import check_tensor
from ..geometry import FRAMES_PER_LATENT, PATCH
from .flow import Flow, both_ways
from .rule import Scorer, ScorerMaker, State

CYCLE_LIMIT = 2.0  # how far the round trip may miss
COLOUR_LIMIT = 0.2
COLOUR_WEIGHT = 0.5
MOVED_LIMIT = 0.02  # below this local change, flow is not believed
CLAIM_COLOUR_LIMIT = 0.1
ENTRY_SHARE = 0.04  # of a latent frame: more entering patches than this suggest a camera move
SPAN = 3  # the latent frames over which scores are normalised


@dataclass(frozen=True)
class NoveltySettings:
    entry_boost: bool = False  # favour a subject that crosses the border
    every_frame: bool = False  # follow all four frames of a latent frame, not only the last


def flow_scorers(flow: Flow, settings: NoveltySettings | None = None) -> ScorerMaker:
    return lambda seed, bank_frames=1.0: FlowScorer(flow, settings or NoveltySettings())


class FlowScorer(Scorer):
    rule = "flow"

    def __init__(self, flow: Flow, settings: NoveltySettings) -> None:
        self._flow, self._settings = both_ways(flow), settings
        self._previous: Tensor | None = None
        self._claimed = torch.empty(0)  # pixels that have already fired, followed through the video
        self._recent = torch.empty(0)

    def __call__(self, frames: Tensor) -> Tensor:
        patches = []
        if self._previous is None:
            opening = (len(frames) - 1) % FRAMES_PER_LATENT + 1
            self._previous, frames = _halve(frames[opening - 1 : opening]), frames[opening:]
            self._claimed = torch.zeros_like(self._previous[:, :1])
            patches.append(_pool(self._claimed, self._claimed))
            self._recent = patches[0][:0].cpu()
        for block in frames.split(SPAN * FRAMES_PER_LATENT) if len(frames) else ():
            patches += self._measure(block)
        return torch.cat([self._normalise(span) for span in torch.cat(patches).cpu().split(SPAN)])

    def new_scene(self) -> None:
        self._previous = None

    def state(self) -> State:
        return {"claimed": self._claimed.bool().cpu(), "recent": self._recent.clone()}

    def restore(self, state: State, last_frame: Tensor) -> None:
        self._previous = _halve(last_frame[None])
        self._claimed, self._recent = state["claimed"].to(self._previous), state["recent"]
        height, width = last_frame.shape[:2]
        check_tensor(self._claimed, torch.float32, 1, 1, height // 2, width // 2)
        check_tensor(self._recent, torch.float32, len(self._recent), 2, height // PATCH, width // PATCH)

    def _measure(self, frames: Tensor) -> list[Tensor]:
        """For each latent frame, `[1, 2, rows, cols]`: each patch's raw score and the share of it that entered."""
        assert self._previous is not None
        pairs = FRAMES_PER_LATENT if self._settings.every_frame else 1
        stride = FRAMES_PER_LATENT // pairs
        now = _halve(frames[stride - 1 :: stride])
        before = torch.cat([self._previous, now[:-1]])
        back, forth = self._flow(torch.cat([self._previous, now]))
        self._previous = now[-1:]

        origin, outside = _follow(back)
        cycle = _length(back + _sample(forth, origin))
        colour = _difference(now, _sample(before, origin))
        change = _difference(now, before[::pairs].repeat_interleave(pairs, dim=0))
        moved = functional.avg_pool2d(change, 5, 1, 2, count_include_pad=False) > MOVED_LIMIT
        flagged = (outside | (cycle > CYCLE_LIMIT) | (colour > COLOUR_LIMIT)) & moved
        matched = ~outside & ((cycle <= CYCLE_LIMIT) | (colour <= CLAIM_COLOUR_LIMIT))
        strength = torch.where(outside, _length(back).clamp_min(CYCLE_LIMIT) + 0.5, cycle + COLOUR_WEIGHT * colour)

        patches = []
        for index in range(len(now)):
            pair = slice(index, index + 1)
            held = (_sample(self._claimed, origin[pair], "nearest") > 0) & matched[pair]
            self._claimed = (flagged[pair] | held).float()
            fresh = torch.cat([strength[pair] * (flagged[pair] & ~held), flagged[pair] & outside[pair]], dim=1)
            if index % pairs == 0:
                novelty = fresh
            else:  # what fired in the latent frame's earlier frames moves on with the flow
                novelty = fresh.maximum(_sample(novelty, origin[pair], "nearest") * ~outside[pair])
            if index % pairs == pairs - 1:
                patches.append(_pool(*novelty.chunk(2, dim=1)))
        return patches

    def _normalise(self, patches: Tensor) -> Tensor:
        self._recent = torch.cat([self._recent, patches])[-SPAN:]
        (raw, entered), (recent_raw, recent_entered) = patches.unbind(1), self._recent.unbind(1)
        fired = recent_raw[recent_raw > 0]
        scores = raw / fired.quantile(0.9).clamp_min(1) if len(fired) else torch.zeros_like(raw)
        if self._settings.entry_boost and entered.any():
            damping = min(1, ENTRY_SHARE * raw[0].numel() / int(recent_entered.count_nonzero()))
            scores = scores.maximum((1 + entered) * damping * (entered > 0))
        return scores


def _halve(frames: Tensor) -> Tensor:
    return functional.avg_pool2d(frames.movedim(-1, 1).float() / 255, 2).contiguous()


def _pool(novelty: Tensor, entered: Tensor) -> Tensor:
    return torch.cat([functional.max_pool2d(novelty, PATCH // 2), functional.avg_pool2d(entered, PATCH // 2)], 1)


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(dim=1, keepdim=True).sqrt()


def _difference(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).abs().mean(dim=1, keepdim=True)


def _follow(flow: Tensor) -> tuple[Tensor, Tensor]:
    """Where each pixel lands, as a sampling grid held to the border, and whether that is outside."""
    height, width = flow.shape[-2:]
    x = flow[:, 0] + torch.arange(width, device=flow.device)
    y = flow[:, 1] + torch.arange(height, device=flow.device)[:, None]
    outside = (x < -0.5) | (x > width - 0.5) | (y < -0.5) | (y > height - 0.5)
    grid = torch.stack([2 * x / (width - 1) - 1, 2 * y / (height - 1) - 1], dim=-1)
    return grid.clamp(-1, 1), outside[:, None]


def _sample(image: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    return functional.grid_sample(image, grid, mode, align_corners=True)
