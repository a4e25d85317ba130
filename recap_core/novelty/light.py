"""Following a video's light, so that flicker and slow colour drift do not make old things look new."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .windows import SIDE, nearest, windows

SAMPLED = 400  # about this many patches of a frame are enough to tell its light
AGREE = 0.015  # colours this close count as the same thing in the same light
PLACE = 0.003  # per shrunken pixel of distance: of equally good matches, the closest is taken
MOST_GAIN = 3.0


@dataclass(frozen=True)
class Light:
    """The colours of `frame` are those of the sink, times the first three rows of `mix`, plus its last row."""

    mix: Tensor  # [4, 3]
    frame: Tensor  # [3, h, w]

    @classmethod
    def of(cls, sink: Tensor) -> "Light":
        return cls(torch.eye(4, 3, device=sink.device), sink)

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

    def follow(self, frame: Tensor, sink: Tensor) -> "Light":
        """The next frame's light: a quick step from this one, then a pull to the sink's windows so no error adds up."""
        stride = max(2, round((frame[0].numel() / SAMPLED) ** 0.5))
        patches = windows(frame, stride)
        now = patches.mean(dim=1)
        before = windows(self.frame, 1)[nearest(_shape(frame, stride), _shape(self.frame, 1))[0]].mean(dim=1)
        gain, offset = _flicker(before, now)
        light = Light(torch.cat([self.mix[:3] * gain, self.mix[3:] * gain + offset]), frame)

        match, distance = nearest(light.undo(patches).flatten(1), sink.flatten(1))
        trust = _agreement(distance / patches[0].numel() ** 0.5 / 2) * _unclipped(now)
        mix = _drift(light.mix, sink[match].mean(dim=1), now, trust)
        # A fade to black, or one cut after another, would leave no way back.
        scales = mix[:3].diagonal()
        usable = (scales > 1 / MOST_GAIN).all() & (scales < MOST_GAIN).all() & (mix[:3].abs().sum(0) < 2 * scales).all()
        return Light(torch.where(usable, mix, self.mix), frame)


def _shape(image: Tensor, stride: int) -> Tensor:
    """Each window's pattern of light and dark, whatever its brightness, and faintly its place."""
    grey = windows(image.mean(dim=0, keepdim=True), stride).flatten(1)
    axes = (torch.arange(0, side - SIDE + 1, stride, device=image.device) for side in image.shape[1:])
    return torch.cat([grey - grey.mean(dim=1, keepdim=True), PLACE * torch.cartesian_prod(*axes)], dim=1)


def _flicker(before: Tensor, now: Tensor) -> tuple[Tensor, Tensor]:
    """The gain and offset of each channel on which most pairs of colours agree. Across a cut there is none."""
    change, seen = now - before, _unclipped(before) * _unclipped(now)
    slope = torch.zeros_like(change[0])
    offset = change.sort(dim=0).values[len(change) // 2]
    for patience in (16, 4, 2, 1):
        weights = (seen * _agreement((change - slope * before - offset).norm(dim=1) / patience))[:, None]
        shares = weights / (weights.sum() + 1e-6)
        middle = (shares * before).sum(dim=0)
        spread = shares * (before - middle)
        slope = (spread * change).sum(dim=0) / ((spread * before).sum(dim=0) + 1e-4)
        offset = (shares * change).sum(dim=0) - slope * middle
    agreed = weights.sum() > 0.25 * seen.sum()
    return 1 + slope * agreed, offset * agreed


def _drift(mix: Tensor, then: Tensor, now: Tensor, trust: Tensor) -> Tensor:
    """Least squares from the colours `then` to those `now`. Where they say little, `mix` stays."""
    then = torch.cat([then, torch.ones_like(then[:, :1])], dim=1)
    weighted = (then * trust[:, None]).T / len(then)
    stiffness = 1e-3 * torch.eye(4, device=mix.device)
    return mix + torch.linalg.inv_ex(weighted @ then + stiffness).inverse @ weighted @ (now - then @ mix)


def _agreement(error: Tensor) -> Tensor:
    return 1 / (1 + (error / AGREE) ** 4)


def _unclipped(colours: Tensor) -> Tensor:
    return ((colours > 0.01) & (colours < 0.99)).all(dim=1)
