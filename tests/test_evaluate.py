import json
import sys
import tracemalloc
from fractions import Fraction
from functools import partial
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from recap_core.cli import main
from recap_core.dino import DINO_REPO
from recap_core.evaluate import motion
from recap_core.evaluate.bank import measure_bank
from recap_core.evaluate.figures import FIGURES, Missing
from recap_core.evaluate.focus import Focus, read_mask
from recap_core.evaluate.measure import Instruments, evaluate
from recap_core.evaluate.plots import ticks
from recap_core.evaluate.tone import ToneMeter
from recap_core.job import load
from recap_core.memory.bank import Bank
from recap_core.novelty.flow import Raft, dis, fetch_raft, load_raft
from recap_core.trace import NEVER, STILL_HELD, Trace, TraceRecorder
from recap_core.video.reader import VideoReader
from tests.evaluation_clips import HEIGHT, SIDE, WIDTH, save, scene

OFF = Missing("off")
QUICK = ["--flow", "dis", "--identity-model", "none"]
TO_480 = 480 / HEIGHT


@pytest.fixture
def measure(tmp_path):
    def figures(frames, flow=dis, dino=OFF, fps=16, **focus):
        video = save(tmp_path / "clip.mp4", frames, fps)
        return evaluate(video, Instruments(flow, dino), Focus(**focus)).findings.figures

    return figures


def mean_colour(images, rows, cols):
    """Stands in for DINOv2 where only the bookkeeping is tested."""
    return torch.nn.functional.normalize(images.float().mean((1, 2))), None


@pytest.mark.parametrize("fps", [16, 25])
def test_a_pan_is_all_camera(measure, fps):
    found = measure(scene(2 * fps, pan=1), fps=fps)
    assert found["camera_motion"] == pytest.approx(fps / 2 * TO_480, rel=0.02)
    assert found["object_motion"] < 0.03 * found["camera_motion"]


@pytest.mark.parametrize("pan", [0, 1])
def test_an_object_is_told_from_the_camera(measure, pan):
    found = measure(scene(32, pan, walk=1 - pan))  # 8 pixels against the ground in 0.5 s, either way
    assert found["camera_motion"] == pytest.approx(8 * pan * TO_480, abs=0.5)
    assert found["object_motion"] == pytest.approx(8 * TO_480 * SIDE**2 / (WIDTH * HEIGHT), rel=0.3)


def test_raft_splits_motion_too(measure, raft_weights):
    found = measure(scene(9, pan=1), Raft(load_raft(raft_weights)))
    assert found["camera_motion"] == pytest.approx(8 * TO_480, rel=0.03)
    assert found["object_motion"] < 0.05 * found["camera_motion"]


def test_any_homography_is_all_camera():
    random = np.random.default_rng(0)
    corners = np.float32([[0, 0], [WIDTH, 0], [WIDTH, HEIGHT], [0, HEIGHT]])
    points = np.float32(np.mgrid[:HEIGHT, :WIDTH][::-1].transpose(1, 2, 0))
    for _ in range(10):
        warp = cv2.getPerspectiveTransform(corners, corners + np.float32(random.uniform(-12, 12, (4, 2))))
        camera, rest = motion.split_motion(cv2.perspectiveTransform(points, warp) - points)
        assert camera > 1 > 1000 * rest


def test_a_frozen_clip_has_no_motion_and_no_drift(measure):
    found = measure(scene(64))
    assert {found[key] for key in ("moving_share", "flicker", "brightness_drift", "colour_drift")} == {0}
    assert max(found["camera_motion"], found["object_motion"]) < 0.01


def test_moving_clips_follow_the_rule_without_shortcuts():
    """The flow here is the change in grey level, so each pair's speed is known. The bar is 6 * 32 / 256."""
    random = np.random.default_rng(0)

    def flow(source, target):
        return (255 * (target - source))[:, :2] * torch.tensor([1.0, 0.0])[:, None, None] / 2

    shares = set()
    for _ in range(20):
        levels = random.choice([0, 1, 2], random.integers(32, 120), p=[0.7, 0.2, 0.1]).cumsum()
        meter = motion.MotionMeter(flow, torch.device("cpu"), 16, 32, 32)
        for number, level in enumerate(levels):
            meter.add(number, np.full((32, 32, 3), level, np.uint8))
        clips = [levels[:end][-32:] for end in range(32, len(levels) + 32, 32)]
        share = np.mean([(np.diff(clip[::2]) / 2 > 0.75).sum() >= 4 for clip in clips])
        assert meter.finish(len(levels) / 16).figures["moving_share"] == share
        shares.add(share)
    assert len(shares) > 3


def test_flicker_and_drift_are_in_levels():
    def measure(frames):
        meter = ToneMeter(16)
        for number, frame in enumerate(frames):
            meter.add(number, frame)
        return meter.finish(4).figures

    grey = np.full((64, 32, 32, 3), 100, np.uint8)
    blinking, tinted = grey.copy(), grey.copy()
    blinking[1::2] += 20
    tinted[32:, ..., 0] += 40
    assert measure(blinking)["flicker"] == 20
    found = measure(tinted)
    assert found["brightness_drift"] == pytest.approx(0.299 * 40, abs=0.01)
    assert found["colour_drift"] == pytest.approx(np.hypot(0.169, 0.5) * 40, abs=0.01)
    assert found["saturation_drift"] == pytest.approx(found["colour_drift"], abs=0.01)


def test_windows_and_regions_pick_the_right_pixels(measure):
    clip = np.zeros((20 * 4, 16, 256, 3), np.uint8)  # wide, because MP4 blurs colour across an edge
    clip[..., 0] = 255
    clip[9 * 4 :, :, 128:] = (0, 255, 0)  # the right half turns from red to green at 9 s
    run = partial(measure, clip, OFF, mean_colour, 4)
    whole = run(windows=((0, 1), (8, 10)))
    assert whole["identity_end"] == whole["identity_early_late"] == pytest.approx(0.5**0.5, abs=0.02)
    assert whole["reappearance"] == pytest.approx((1 + 0.5**0.5) / 2, abs=0.02)
    assert run(box=(0, 0, 120, 16))["identity"] > 0.999
    assert run(mask=Image.fromarray(np.array([[False, True]])))["identity_end"] < 0.05
    assert "19-40 s" in run(windows=((0, 1), (19, 40)))["reappearance"].reason
    assert "1.1-1.2 s" in run(windows=((1.1, 1.2), (19, 20.2)))["reappearance"].reason


def test_a_swapped_subject_loses_identity(measure, clips, published_dino):
    bunny, walkers = (np.stack(list(VideoReader(clips / f"{name}.mp4", 1))) for name in ("bunny", "walkers"))
    left = walkers[[0, 1]]
    left[:, 100:420, 200:520] = bunny[3:5, 100:420, 200:520]
    run = partial(measure, flow=OFF, dino=published_dino, fps=2, box=(200, 100, 320, 320), windows=((0, 0.5), (0.5, 1)))
    assert run(left)["reappearance"] > 0.6
    assert run(np.stack([left[0], walkers[1]]))["reappearance"] < 0.3


def test_the_bank_holds_the_true_best():
    scores = torch.randint(-3, 6, (12, 2, 3), generator=torch.Generator().manual_seed(0)).clamp(min=0).float()
    bank, recorder = Bank(7), TraceRecorder(3, 7)
    for block, part in enumerate(scores.split(3)):
        recorder.add(part, bank.offer(part, 18 * block)[0])
    assert measure_bank(recorder.trace()).figures["bank_overlap"] == 1

    until = torch.tensor([STILL_HELD, NEVER, NEVER, STILL_HELD, NEVER, STILL_HELD]).view(6, 1, 1)
    found = measure_bank(Trace(3, 3, torch.tensor([1.0, 5, 4, 3, 3, 3]).view(6, 1, 1), until)).figures
    assert found == {"bank_overlap": 1 / 3, "bank_age": 0.5, "bank_oldest": 1.25}


@pytest.mark.parametrize(
    ("frames", "fps", "oldest"),
    [(97, 16, 6), (88, 16, 6), (193, 32, 6), (97, 24, 4), (193, 48, 4), (32, 16, None), (200, 16, None)],
)
def test_ages_are_in_the_seconds_of_the_traces_own_video(tmp_path, frames, fps, oldest):
    """As made, trimmed or interpolated, at 16 frames a second or at Helios's 24."""
    until = torch.tensor([STILL_HELD, *[NEVER] * 24]).view(25, 1, 1)
    video = save(tmp_path / "clip.mp4", np.zeros((frames, 16, 16, 3), np.uint8), fps)
    found = evaluate(video, Instruments(OFF, OFF), trace=Trace(1, 1, torch.ones(25, 1, 1), until)).findings.figures
    assert found["bank_oldest"] == (oldest or Missing("The trace is of another video, with 97 frames."))


def test_memory_does_not_grow_with_length(tmp_path):
    def peak(seconds):
        video = save(tmp_path / f"{seconds}.mp4", scene(1).repeat(4 * seconds, 0), fps=4)
        tracemalloc.start()
        evaluate(video, Instruments(lambda source, target: 0 * source[:, :2], mean_colour))
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # imports
    assert peak(120) - peak(15) < 5 * WIDTH * HEIGHT * 3


def test_ticks_enclose_their_range():
    for low, span in np.random.default_rng(0).lognormal(0, 3, (200, 2)):
        marks = ticks(low, low + span)
        assert 3 <= len(marks) <= 8
        assert marks[0] - span / 1000 <= low and low + span <= marks[-1] + span / 1000


def test_transparent_parts_of_a_mask_are_black(tmp_path):
    Image.fromarray(np.uint8([[[255, 255, 255, 0], [255, 255, 255, 255]]])).save(tmp_path / "mask.png")
    assert np.asarray(read_mask(tmp_path / "mask.png")).tolist() == [[0, 255]]


def test_a_mask_of_16_bits_is_not_clipped_to_white(tmp_path):
    Image.fromarray(np.uint16([[600, 65535]])).save(tmp_path / "mask.png")
    assert np.asarray(read_mask(tmp_path / "mask.png")).tolist() == [[2, 255]]


def test_a_time_lapse_of_one_frame_a_minute_is_measured(tmp_path):
    save(tmp_path / "slow.mp4", scene(3, pan=1), Fraction(1, 60))
    assert main(["evaluate", str(tmp_path / "slow.mp4"), *QUICK]) == 0


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_command_gives_a_table_json_and_a_report(tmp_path, capsys):
    odd = tmp_path / "=1,{{2}} &amp; 猫.mp4"
    save(odd, scene(64, pan=2))
    save(tmp_path / "one.mp4", scene(1))
    outputs = ["--json", str(tmp_path / "out.json"), "--html", str(tmp_path / "out.html")]
    assert main(["evaluate", str(odd), str(tmp_path / "one.mp4"), *QUICK, *outputs]) == 0

    assert ["Moving", "clips", "(approx.)", "100.0%", "n/a"] in map(str.split, capsys.readouterr().out.splitlines())
    long, short = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))["videos"]
    assert long["figures"]["moving_share"] == {"value": 1, "approximates": "Dynamic Degree"}
    assert list(short["figures"]) == list(FIGURES)
    assert all(entry["value"] is None and entry["reason"] for entry in short["figures"].values())
    page = Page(tmp_path / "out.html")
    assert odd.name in page.text
    assert len(page.links) == 7 and all(link.startswith("data:image/") for link in page.links)


def test_missing_models_take_only_their_own_figures(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setattr(load, "fetch_raft", partial(fetch_raft, tmp_path, (tmp_path / "absent").as_uri()))
    save(tmp_path / "clip.mp4", scene(8, pan=1))
    assert main(["evaluate", str(tmp_path / "clip.mp4"), "--json", str(tmp_path / "out.json")]) == 0
    figures = json.loads((tmp_path / "out.json").read_text())["videos"][0]["figures"]
    assert "transformers" in figures["identity"]["reason"]
    assert "RAFT" in figures["camera_motion"]["reason"]
    assert figures["flicker"]["value"] > 0
    assert main(["evaluate", str(tmp_path / "clip.mp4"), "--identity-model", DINO_REPO]) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--box", "0,0,999,10"], "reaches outside"),
        (["--box", "1,2,3"], "left,top,width,height"),
        (["--reappearance", "5-1,6-7"], "two windows"),
        (["--mask", "clip.mp4"], "cannot be read as an image"),
        (["--trace", "a", "b"], "one file for each video"),
        (["--flow", "raft", "--flow-weights", "absent.pth"], "no file at"),
        (["--json", "clip.mp4", "--overwrite"], "is an input"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "clip.mp4", scene(2))
    assert main(["evaluate", "clip.mp4", *QUICK, *flags]) == 2
    assert message in capsys.readouterr().err
