"""What an export makes of other programs' files. FFmpeg's command writes them."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest

from recap_core.video.reader import VideoReader
from tests.numbered_videos import beep
from tests.test_export import write

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="there is no ffmpeg on PATH")

BT709 = "-colorspace bt709 -color_primaries bt709 -color_trc bt709 -color_range tv"


def ffmpeg(words, path, stdin=None):
    subprocess.run(["ffmpeg", "-v", "error", *words.split(), path], input=stdin, check=True)
    return path


@pytest.mark.parametrize("scale", [1, 1.5])
@pytest.mark.parametrize(
    ("words", "plain"),
    [
        ("-pix_fmt yuv420p -colorspace bt709", True),
        ("-pix_fmt yuv444p10le -colorspace bt709", True),
        ("-pix_fmt yuv420p -s 1080x720", True),
        ("-pix_fmt yuv420p", False),
        ("-pix_fmt yuv420p -colorspace bt709 -color_range pc", False),
        ("-pix_fmt yuv420p -colorspace bt709 -color_primaries smpte432", False),
        ("-pix_fmt yuv420p -colorspace bt709 -vf setsar=2", False),
        ("-pix_fmt yuv444p -colorspace bt709 -s 95x63", False),
    ],
)
def test_a_file_shows_what_its_source_showed_whether_or_not_it_passes_through_rgb(tmp_path, words, plain, scale):
    colours = "-f lavfi -i color=0xc04020:96x64:16:0.125,drawbox=0:0:48:64:0x2060d0:fill"
    video = VideoReader(ffmpeg(f"{colours} {words}", tmp_path / "v.mp4"))
    assert isinstance(next(video.planes()), av.VideoFrame) == plain
    made = VideoReader(write(video, tmp_path / "out.mov", "prores", scale=scale))
    assert (made.width / video.width, made.height / video.height) == pytest.approx((scale, scale), abs=0.02)
    before, after = (next(iter(one))[8, [8, -8]].astype(int) for one in (video, made))
    assert np.abs(before - after).max() <= 2


@pytest.mark.parametrize("tags", [BT709, "-colorspace bt2020nc -color_primaries bt2020 -color_trc arib-std-b67"])
def test_prores_that_is_tagged_only_in_its_container_reads_as_if_its_frames_were_too(tmp_path, tags):
    tagged = ffmpeg(f"-f lavfi -i color=0xc04020:64x64:16:0.125 {tags} -c:v prores_ks", tmp_path / "a.mov")
    with av.open(tagged) as container:
        frames = [bytes(packet) for packet in container.demux(video=0) if packet.size]
    colr = (data := tagged.read_bytes()).index(b"colrnclc") + 8
    for name, codes in (("whole.mov", data[colr + 1 : colr + 6 : 2]), ("blank.mov", b"\2\2\2")):
        (tmp_path / name).write_bytes(data.replace(frames[0], frames[0][:22] + codes + frames[0][25:]))
    whole, blank = (next(iter(VideoReader(tmp_path / name))) for name in ("whole.mov", "blank.mov"))
    assert np.array_equal(whole, blank)


@pytest.mark.parametrize(("site", "offset"), [("left", (0, 0.5)), ("center", (0.5, 0.5)), ("topleft", (0, 0))])
@pytest.mark.parametrize("fps", [None, 24])
def test_colour_stays_in_its_place(tmp_path, site, offset, fps):
    """A red spot at (32, 32), sampled where each kind of file has its chroma. An untagged one has it on the left."""
    if (fps or site != "left") and int(av.__version__.partition(".")[0]) < 19:
        pytest.skip("this PyAV's FFmpeg passes over where a file has its chroma")
    x, y = (2 * np.arange(32) + shift - 32 for shift in offset)
    spot = (128 + 60 * np.exp(-(x**2 + y[:, None] ** 2) / 72)).round().astype(np.uint8)
    words = f"-f rawvideo -pix_fmt yuv420p -s 64x64 -r 16 -i - -qp 0 {BT709} -chroma_sample_location {site}"
    video = VideoReader(ffmpeg(words, tmp_path / "v.mkv", b"\x80" * (64 * 64 + 32 * 32) + spot.tobytes()))
    with av.open(write(video, tmp_path / "out.mp4", fps=fps)) as container:
        red = (next(container.decode(video=0)).to_ndarray()[-16:].reshape(32, 32) - 131.0).clip(0)
    centre = [2 * np.average(range(32), weights=red.sum(axis)) + shift for axis, shift in ((0, 0), (1, 0.5))]
    assert centre == pytest.approx([32, 32], abs=0.15)


@pytest.mark.parametrize("change", ["-s 64x36", "-pix_fmt yuv444p"])
def test_h264_that_changes_midway_is_not_copied(tmp_path, change):
    words = f"-f lavfi -i testsrc=s=128x72:r=16:d=0.25 -pix_fmt yuv420p -bf 0 {BT709}"
    parts = [ffmpeg(f"{words} {more}", tmp_path / f"{n}.h264").read_bytes() for n, more in enumerate(("", change))]
    video = VideoReader(ffmpeg("-r 16 -f h264 -i - -c copy", tmp_path / "v.mp4", b"".join(parts)))
    with av.open(write(video, tmp_path / "out.mp4")) as container:
        assert [(frame.width, frame.format.name) for frame in container.decode(video=0)] == [(128, "yuv420p")] * 8


def test_a_sources_side_data_stays_behind(tmp_path):
    source = ffmpeg(f"-f lavfi -i color=red:64x64:16:0.125 {BT709} -x264-params frame-packing=3", tmp_path / "v.mkv")
    for path, has_it in ((source, True), (write(VideoReader(source), tmp_path / "out.mp4"), False)):
        with av.open(path) as container:
            assert (next(container.decode(video=0)).side_data.get("STEREO3D") is not None) == has_it


@pytest.mark.parametrize("codec", ["aac", "pcm_s16le"])
def test_the_default_sound_track_is_the_one_that_is_kept(tmp_path, codec):
    sources = " ".join(
        f"-f lavfi -i {source}" for source in ("color=red:64x64:16:1", "anullsrc=d=1", "sine=d=0.5,volume=4,adelay=500")
    )
    words = f"{sources} -map 0 -map 1 -map 2 -c:a {codec} -disposition:a:0 0 -disposition:a:1 default"
    path = write(VideoReader(ffmpeg(words, tmp_path / "v.mov")), tmp_path / "out.mp4")
    assert beep(path) == pytest.approx(0.5, abs=0.01)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no polite kill")
def test_a_terminated_export_leaves_nothing(tmp_path):
    source = ffmpeg("-f lavfi -i color=red:64x64:16:120", tmp_path / "v.mp4")
    words = [sys.executable, "-m", "recap_core", "export", source, "--scale=16", "--output", tmp_path / "out.mov"]
    with subprocess.Popen(words, cwd=Path(__file__).parents[1]) as process:
        while not list(tmp_path.glob(".*.tmp")) and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM and list(tmp_path.iterdir()) == [source]
