"""In-between frames, cuts and frame rates."""

import random
from fractions import Fraction
from itertools import islice, pairwise

import pytest
import torch

from recap_core.chain.cuts import is_cut
from recap_core.chain.interpolate import FlowInterpolation
from recap_core.chain.rates import retimed
from recap_core.novelty.flow import dis
from recap_core.video.reader import VideoReader
from recap_core.video.timing import exact_rate

by_flow = FlowInterpolation(dis, torch.device("cpu"))


def blend(first, second, times):
    return [first.lerp(second, time) for time in times]


def scene(time):
    """A textured square that moves over a textured, panning ground. It can be drawn exactly at any moment."""
    y, x = torch.meshgrid(torch.arange(96.0), torch.arange(128.0), indexing="ij")

    def texture(seed, x, y):
        across, down, phase = torch.rand(3, 3, 24, 1, 1, generator=torch.Generator().manual_seed(seed)) - 0.5
        return (0.5 + (across * x + down * y + 9 * phase).sin().sum(1) / 24).clamp(0, 1).movedim(0, -1)

    u, v = x - 50 - 8 * time, y - 44 - 4 * time
    return torch.where((u.abs().maximum(v.abs()) < 22)[..., None], texture(1, u, v), texture(2, x + 3 * time, y))


@pytest.mark.parametrize("fps", [24, 25, 60])
def test_each_frame_shows_its_true_moment(fps):
    step = Fraction(16, fps)
    made = list(retimed(map(scene, range(3)), step, int(2 / step) + 1, by_flow))
    assert torch.equal(made[0], scene(0))
    for number, frame in enumerate(made):
        truth = scene(float(number * step))
        assert (frame - truth).square().mean() < 10**-2.9  # what is left is the square's edge
        assert (frame - truth)[40:56, 48:68].square().mean() < 10**-3.8  # inside it


def test_any_rate_keeps_time():
    dice = random.Random(0)
    for _ in range(20):
        step, length = Fraction(dice.randint(8, 60), dice.randint(8, 60)), dice.randint(1, 9)
        count = max(1, round(length / step))
        made = retimed((torch.full((2, 2, 3), number / 100) for number in range(length)), step, count, blend)
        moments = [min(number * step, length - 1) for number in range(count)]
        assert [100 * float(frame.mean()) for frame in made] == pytest.approx(moments, abs=1e-4)


@pytest.mark.parametrize("other", [scene(40).flip(0) / 2, scene(0).flip(0, 1)], ids=["darker", "same colours"])
def test_nothing_is_blended_across_a_cut(other):
    made = list(retimed([scene(0), other], Fraction(4, 15), 8, blend))
    assert all(torch.equal(frame, scene(0) if number < 4 else other) for number, frame in enumerate(made))


@pytest.mark.parametrize("name", ["bunny.mp4", "walkers.mp4"])
def test_real_motion_is_no_cut_and_a_dark_reverse_shot_is_one(clips, name):
    frames = [torch.from_numpy(frame) / 255 for frame in islice(VideoReader(clips / name), 0, 48, 4)]
    assert not any(is_cut(*pair) for pair in pairwise(frames))
    assert all(is_cut(frame / 6, frame.flip(1) / 6) for frame in frames[::4])


def test_rain_is_no_cut():
    sky = torch.linspace(0.2, 0.7, 96)[:, None, None].expand(96, 128, 3)
    assert not is_cut(*(sky + 0.15 * torch.rand(2, 96, 128, 1, generator=torch.Generator().manual_seed(0))))


def test_typed_rates():
    rates = [Fraction(24000, 1001), Fraction(24000, 1001), 24, Fraction(60000, 1001), Fraction(25, 2)]
    assert [exact_rate(fps) for fps in (23.976, 23.98, 24.0, 59.94, 12.5)] == rates
