"""Following a video's light, so that flicker and slow colour drift do not make old things look new."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from .windows import SIDE, nearest, windows

SAMPLED = 400  # about this many patches of a frame are enough to tell its light
AGREE = 0.015  # colours this close count as the same thing in the same light
PLACE = 0.003  # per shrunken pixel of distance: of equally good matches, the closest is taken
MOST_GAIN = 3.0


@dataclass(frozen=True)
class Light:
    """A frame's colours are the sink's, times the first three rows of `mix`, plus its last row."""

    mix: Tensor  # [4, 3]

    @cached_property
    def _inverse(self) -> Tensor:
        return torch.linalg.inv_ex(self.mix[:3]).inverse  # unlike inv, it does not wait for the device

    def shine(self, colours: Tensor) -> Tensor:
        """Colours in the sink's light, as they would be in this one."""
        return colours @ self.mix[:3] + self.mix[3]

    def undo(self, colours: Tensor) -> Tensor:
        return (colours - self.mix[3]) @ self._inverse

    def clip(self, colours: Tensor) -> Tensor:
        """Of colours in the sink's light, what a frame in this light can show."""
        return self.undo(self.shine(colours).clamp(0, 1))

    def follow(self, frame: Tensor, flicker: Tensor, sink: Tensor) -> "Light":
        """The next frame's light: its flicker from this one, then a pull to the sink's windows so no error adds up."""
        patches = windows(frame, _sampling(frame))
        now, (gain, offset) = patches.mean(dim=1), flicker
        light = Light(self.mix * gain)
        light.mix[3] += offset

        match, distance = nearest(light.undo(patches).flatten(1), sink.flatten(1))
        trust = _agreement(distance, 2 * patches[0].numel() ** 0.5) * _unclipped(now)
        mix = _drift(light.mix, sink[match].mean(dim=1), now, trust)
        # A fade to black, or one cut after another, would leave no way back.
        scales = mix[:3].diagonal()
        usable = (scales > 1 / MOST_GAIN).all() & (scales < MOST_GAIN).all() & (mix[:3].abs().sum(0) < 2 * scales).all()
        return Light(torch.where(usable, mix, self.mix))


def flickers(frames: Tensor) -> Tensor:
    """`[n - 1, 2, 3]`: from each frame to the next, the gain and offset of each channel on which most of it agrees.

    Across a cut little agrees, and the light is taken to stay.
    """
    stride = _sampling(frames)
    pairs = zip(_shapes(frames[1:], stride), _shapes(frames[:-1], 1), windows(frames[:-1], 1).mean(dim=2), strict=True)
    before = torch.stack([colours[nearest(shapes, earlier)[0]] for shapes, earlier, colours in pairs])
    now = windows(frames[1:], stride).mean(dim=2)
    change, seen = now - before, (_unclipped(before) * _unclipped(now))[..., None]
    slope, offset = torch.zeros_like(change[:, :1]), change.sort(dim=1).values[:, None, change.shape[1] // 2]
    for patience in (16, 4, 2, 1):
        weights = seen * _agreement((change - offset.addcmul(slope, before)).norm(dim=2, keepdim=True), patience)
        shares = functional.normalize(weights, p=1, dim=1)
        middle = shares.mT @ before
        spread = shares * (before - middle)
        slope = (spread * change).sum(dim=1, keepdim=True) / ((spread * before).sum(dim=1, keepdim=True) + 1e-4)
        offset = shares.mT @ change - slope * middle
    agreed = weights.sum(dim=1, keepdim=True) > 0.25 * seen.sum(dim=1, keepdim=True)
    return torch.cat([1 + slope * agreed, offset * agreed], dim=1)


def _sampling(frames: Tensor) -> int:
    return max(2, round((frames.shape[-2] * frames.shape[-1] / SAMPLED) ** 0.5))


def _shapes(frames: Tensor, stride: int) -> Tensor:
    """Each window's pattern of light and dark, whatever its brightness, and faintly its place."""
    grey = windows(frames.mean(dim=1, keepdim=True), stride).flatten(2)
    axes = (torch.arange(0, side - SIDE + 1, stride, device=frames.device) for side in frames.shape[2:])
    places = (PLACE * torch.cartesian_prod(*axes)).expand(len(frames), -1, -1)
    return torch.cat([grey - grey.mean(dim=2, keepdim=True), places], dim=2)


def _drift(mix: Tensor, then: Tensor, now: Tensor, trust: Tensor) -> Tensor:
    """Least squares from the colours `then` to those `now`. Where they say little, `mix` stays."""
    then = torch.cat([then, torch.ones_like(then[:, :1])], dim=1)
    weighted = (then * trust[:, None]).T / len(then)
    stiffness = 1e-3 * torch.eye(4, device=mix.device)
    return mix + torch.linalg.inv_ex(weighted @ then + stiffness).inverse @ weighted @ (now - then @ mix)


def _agreement(error: Tensor, patience: float) -> Tensor:
    return (1 + (error / (patience * AGREE)) ** 4).reciprocal()


def _unclipped(colours: Tensor) -> Tensor:
    return ((colours > 0.01) & (colours < 0.99)).all(dim=-1)
