"""The rate and the length that the reader finds, for files that state wrong ones or none."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from safetensors.torch import load_file

from recap_core.cli import main
from recap_core.errors import RecapError
from recap_core.video.reader import VideoReader
from recap_core.video.timing import steady_rate
from tests.numbered_videos import foreign, numbered, numbers, ours
from tests.test_display import SAMPLES


@pytest.mark.parametrize(
    ("name", "fps", "count", "different"),
    [("chrome.webm", 30, 89, 80), ("screen.mp4", 30, 900, 63), ("piped.mkv", 16, 48, 48)],
)
def test_recordings_keep_their_motion_and_length(name, fps, count, different):
    frames = list(video := VideoReader(SAMPLES / name))
    assert (video.fps, video.frame_count, len(frames)) == (fps, count, count)
    assert len({id(frame) for frame in frames}) >= different


@pytest.mark.parametrize("seed", range(20))
def test_the_rate_of_the_motion_is_found_through_jitter_and_pauses(seed):
    rng = np.random.default_rng(seed)
    rate = rng.choice([10, 15, 24, 30, 60])
    gaps = np.where(rng.random(300) < 0.04, rng.uniform(1, 9, 300), 1 / rate)
    times = (gaps.cumsum() + rng.uniform(-0.2, 0.2, 300) / rate).round(3)
    times -= times[0]
    assert steady_rate(times, [Fraction(300 / times[-1]), Fraction(1000)]) == pytest.approx(rate, rel=0.04)


@pytest.mark.parametrize("rate", [Fraction(1, 3), Fraction(24000, 1001), Fraction(25, 2), Fraction(480)])
def test_a_steady_video_keeps_its_stated_rate(rate):
    assert steady_rate((np.arange(5000) / float(rate)).round(3), [rate, 2 * rate]) == rate


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
@pytest.mark.parametrize("stamps", [[0, 1, 2, 50, 100, 150], [0, 40, 80, 81, 82, 83], [0, 2, 4, 6, 7, 8]])
def test_no_frame_of_a_short_movement_is_lost(tmp_path, name, stamps):
    video = foreign(tmp_path / name, numbered(6), fps=30, stamps=stamps, qp="0")
    shown = numbers(video)
    assert [Fraction(shown.index(number)) / video.fps * 30 for number in range(6)] == stamps
    assert len(shown) == video.frame_count


def test_a_last_still_stays_as_long_as_it_states(tmp_path):
    with ours(tmp_path / "ours.mp4", numbered(4)).open() as source, av.open(tmp_path / "v.mp4", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0], opaque=True)
        for number, packet in zip(range(4), source.demux(), strict=False):
            packet.stream, packet.duration = stream, packet.duration * (13 if number == 3 else 1)
            target.mux(packet)
    video = VideoReader(tmp_path / "v.mp4")
    assert (video.fps, video.frame_count, numbers(video)) == (16, 16, [0, 1, 2] + [3] * 13)


@pytest.mark.parametrize(("name", "start"), [("v.mp4", 0), ("v.mkv", 0), ("v.mkv", 2)])
def test_a_trim_gives_the_frames_that_begin_within_it(tmp_path, name, start):
    foreign(tmp_path / name, numbered(32), start=start, qp="0")
    rng = np.random.default_rng(0)
    for begin, duration in [(0.5, 0.25), (1 / 16, 0), (0, 1), (1.9, 5), *rng.integers(1, 18, (6, 2)) / 10]:
        video = VideoReader(tmp_path / name, trim=(start + begin, duration))
        expected = [n for n in range(32) if begin <= n / 16 < round(begin + (duration or 9), 6)]
        assert numbers(video) == expected and video.frame_count == len(expected)
        assert numbers(video.read(1)) == expected[1:]
    with pytest.raises(RecapError, match=r"lasts 2\.00 s, and the trim leaves no frame"):
        VideoReader(tmp_path / name, trim=(start + 2, 1))


def test_passes_over_a_video_in_memory_may_overlap(tmp_path):
    ours(tmp_path / "v.mp4", np.random.default_rng(0).integers(0, 255, (40, 128, 128, 3), np.uint8))
    video = VideoReader(io.BytesIO((tmp_path / "v.mp4").read_bytes()))
    assert np.array_equal(
        [*zip(video, video.read(20), strict=False)], [*zip(frames := [*video], frames[20:], strict=False)]
    )


def test_the_novelty_command_scores_1080p_at_the_backbones_size_and_rate(tmp_path):
    ours(tmp_path / "v.mp4", numbered(10, 1080, 1920), fps=32)
    assert main(["novelty", str(tmp_path / "v.mp4"), "--flow=dis", f"--save-scores={tmp_path / 's'}"]) == 0
    assert load_file(tmp_path / "s")["scores"].shape == (2, 30, 53)
