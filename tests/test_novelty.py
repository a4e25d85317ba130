"""The scorer against the rule written out pixel by pixel, and against scenes whose answer is known."""

import functools
import hashlib
import http.server
import itertools
import socket
import threading

import numpy as np
import pytest
import torch
from scipy import ndimage
from torchvision.models.optical_flow import Raft_Small_Weights, raft_large

from recap_core.errors import RecapError
from recap_core.novelty import flow as flows
from recap_core.novelty.scorer import FlowScorer, NoveltySettings
from recap_core.video.reader import VideoReader
from recap_core.visual.inspect import score_frames
from tests.golden_cases import CPU
from tests.scenes import film, texture


def score(frames, flow, **settings):
    return torch.cat(list(score_frames(frames, FlowScorer(flow, NoveltySettings(**settings)), CPU)))


def made_up_flow(source, target):
    """A deterministic function of the two frames that exercises every branch of the rule."""
    return 3 * (source - target)[:, :2] + 2.3 * (source[:, 2:] - 0.5)


def by_the_rule(frames, entry_boost):
    """The rule of docs/method.md in NumPy and SciPy, for blocks of three latent frames."""
    halves = [p.reshape(len(p) // 2, 2, -1, 2, 3).mean(axis=(1, 3)).transpose(2, 0, 1) / 255 for p in frames[::4]]
    height, width = halves[0].shape[1:]
    claimed, patches = np.zeros((height, width), bool), (height // 8, 8, width // 8, 8)
    raw, entered = [np.zeros(patches[::2])], [np.zeros(patches[::2])]
    for before, now in itertools.pairwise(halves):
        back, forth = made_up_flow(now[None], before[None])[0], made_up_flow(before[None], now[None])[0]
        y, x = np.mgrid[:height, :width] + back[::-1]

        def at_origin(planes, order=1, y=y, x=x):
            return np.stack([ndimage.map_coordinates(p, [y, x], order=order, mode="nearest") for p in planes])

        out = (x < -0.5) | (x > width - 0.5) | (y < -0.5) | (y > height - 0.5)
        cycle, colour = np.linalg.norm(back + at_origin(forth), axis=0), np.abs(now - at_origin(before)).mean(0)
        box = functools.partial(ndimage.uniform_filter, size=5, mode="constant")
        moved = box(np.abs(now - before).mean(0)) / box(np.ones_like(x)) > 0.02
        flag = (out | (cycle > 2) | (colour > 0.2)) & moved
        held = (at_origin([claimed * 1.0], 0)[0] > 0) & ~out & ((cycle <= 2) | (colour <= 0.1))
        claimed = flag | held
        value = np.where(out, np.maximum(np.linalg.norm(back, axis=0), 2) + 0.5, cycle + 0.5 * colour)
        raw.append((value * (flag & ~held)).reshape(patches).max(axis=(1, 3)))
        entered.append((out & flag).reshape(patches).mean(axis=(1, 3)))
    blocks = []
    for s, q in zip(np.split(np.stack(raw), len(raw) // 3), np.split(np.stack(entered), len(raw) // 3), strict=True):
        s = s / max(np.percentile(s[s > 0], 90), 1)
        if entry_boost:
            s = np.where(q > 0, np.maximum(s, (1 + q) * min(1, 0.04 * s[0].size / (q > 0).sum())), s)
        blocks.append(s)
    return np.concatenate(blocks)


def flickering(seed):
    """A still texture in which a different part changes with each latent frame."""
    draw, frames = np.random.default_rng(seed), [texture(seed, 96, 128)]
    for number in range(1, 9):
        top, left = (0, 0) if number % 3 == 1 else draw.integers(0, 64, 2)
        frame = frames[-1].copy()
        frame[top : top + 20, left : left + 40] = texture(100 * seed + number, 20, 40)
        frames += [frame] * 4
    return frames


@pytest.mark.parametrize("entry_boost", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_scores_follow_the_rule(seed, entry_boost):
    expected = by_the_rule(flickering(seed), entry_boost)
    assert 0.05 < (expected > 0).mean() < 0.5
    np.testing.assert_allclose(score(flickering(seed), made_up_flow, entry_boost=entry_boost), expected, atol=1e-4)


def test_single_latent_frames_are_normalised_over_the_last_three():
    frames, scorer = torch.from_numpy(np.stack(flickering(0))), FlowScorer(made_up_flow, NoveltySettings())
    single = torch.cat([scorer(part) for part in frames.split([1] + [4] * 8)])
    assert torch.equal(single[2::3], score(flickering(0), made_up_flow)[2::3])


@pytest.fixture(params=["raft", "dis"])
def flow(request):
    return flows.dis if request.param == "dis" else flows.Raft(flows.load_raft(request.getfixturevalue("raft_weights")))


@pytest.mark.parametrize(
    "scene",
    [{"subject_at": -96, "speed": 5}, {"subject_at": 60, "speed": 4}, {"pan": 2}],
    ids=["subject enters", "subject uncovers ground", "pan"],
)
def test_new_patches_fire_and_most_old_ones_do_not(flow, scene):
    frames, new = film(21, **scene)
    fired = score(frames, flow) > 0
    assert fired[new].float().mean() >= (0.8 if flow is flows.dis else 0.9)
    assert fired[~new].float().mean() < 0.1


def test_following_every_frame_marks_where_new_content_ends_up():
    frames, new = film(21, pan=12)
    fired = score(frames, flows.dis, every_frame=True) > 0
    assert fired[new].float().mean() >= 0.9 and fired[~new].float().mean() < 0.05


@pytest.mark.parametrize("every_frame", [False, True])
def test_nothing_fires_in_a_still_scene(flow, every_frame):
    draw = np.random.default_rng(0)
    for still in (texture(0, 64, 96), np.full((64, 96, 3), 128)):
        frames = [(still + draw.normal(0, 4, still.shape)).clip(0, 255).astype(np.uint8) for _ in range(5)]
        assert not score(frames, flow, every_frame=every_frame).any()


@pytest.mark.parametrize("name", ["bunny.mp4", "walkers.mp4"])
def test_about_eight_percent_of_real_footage_fires(raft_weights, clips, name):
    scores = score(VideoReader(clips / name), flows.Raft(flows.load_raft(raft_weights)))
    assert scores.shape == (21, 30, 52)
    assert 0.07 < (scores[1:] > 0).float().mean() < 0.09


def test_flow_finds_a_shift_in_a_frame_smaller_than_raft_takes(flow, no_grad):
    wide = torch.from_numpy(texture(3, 60, 80)).movedim(-1, 0)[None] / 255
    found = flow(wide[..., 1:45, 3:71], wide[..., :44, :68])
    assert found.shape == (1, 2, 44, 68)
    torch.testing.assert_close(found.flatten(2).median(2).values[0], torch.tensor([3.0, 1.0]), atol=0.3, rtol=0)


def test_raft_large_loads_and_the_authors_own_file_is_refused(tmp_path):
    torch.save(weights := raft_large().state_dict(), tmp_path / "large.pth")
    assert flows.load_raft(tmp_path / "large.pth").state_dict().keys() == weights.keys()
    torch.save({"module.fnet.conv1.weight": torch.zeros(1)}, tmp_path / "raft-small.pth")
    with pytest.raises(RecapError, match="torchvision's port"):
        flows.load_raft(tmp_path / "raft-small.pth")


def test_the_default_weights_are_torchvisions():
    assert Raft_Small_Weights.C_T_V1.url == flows.RAFT_URL


def test_weights_are_fetched_once_checked_and_explained_when_offline(tmp_path, monkeypatch):
    name = f"raft-{hashlib.sha256(b'weights').hexdigest()[:8]}.pth"
    monkeypatch.setattr(flows, "RAFT_FILE", name)
    (tmp_path / "good").write_bytes(b"weights")
    (tmp_path / "portal").write_bytes(b"<html>Sign in")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{site.server_port}"
        try:
            with pytest.raises(RecapError, match="hash"):
                flows.fetch_raft(tmp_path / "models", f"{url}/portal")
            assert flows.fetch_raft(tmp_path / "models", f"{url}/good").read_bytes() == b"weights"
        finally:
            site.shutdown()
    assert list((tmp_path / "models").iterdir()) == [flows.fetch_raft(tmp_path / "models", f"{url}/good")]
    with pytest.raises(RecapError, match=f"Save {url}/good as .*{name}"):
        flows.fetch_raft(tmp_path / "elsewhere", f"{url}/good")


def test_a_server_that_never_answers_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(flows, "PATIENCE", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as deaf, pytest.raises(RecapError, match="timed out"):
        flows.fetch_raft(tmp_path, f"http://127.0.0.1:{deaf.getsockname()[1]}/weights")
