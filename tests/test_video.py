"""The writer and the reader, checked against PyAV's raw planes and each other."""

import io
import threading
from fractions import Fraction
from functools import partial

import av
import numpy as np
import pytest

from recap_core.errors import RecapError
from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter
from tests.numbered_videos import foreign, ours


def flat(colours, height=32, width=48):
    return np.broadcast_to(np.array(colours, np.uint8)[:, None, None], (len(colours), height, width, 3))


def greys(count, **size):
    return flat([[10 * number] * 3 for number in range(count)], **size)


def levels(path, **options):
    return [round(frame.mean() / 10) for frame in VideoReader(path, **options)]


def test_colours_are_coded_and_tagged_as_bt709(tmp_path):
    colours = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255], [0, 0, 0]]
    with VideoWriter(tmp_path / "v.mp4", 48, 32) as writer:
        writer.write(flat(colours))

    with av.open(tmp_path / "v.mp4") as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, stream.average_rate, stream.frames) == ("h264", "yuv420p", 16, 5)
        assert (codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range) == (1, 1, 1, 1)
        planes = [[bytes(plane)[0] for plane in frame.planes] for frame in container.decode(stream)]
    standard = [[63, 102, 240], [173, 42, 26], [32, 240, 118], [235, 128, 128], [16, 128, 128]]
    assert np.abs(np.array(planes) - standard).max() <= 1
    assert np.abs(np.stack(list(VideoReader(tmp_path / "v.mp4"))).astype(int) - flat(colours)).max() <= 3


@pytest.mark.parametrize("fps", [16, Fraction(30000, 1001)])
def test_every_frame_arrives_once_and_nothing_else_is_left(tmp_path, fps):
    path, threads = tmp_path / "a 猫 %d.mp4", threading.active_count()
    with VideoWriter(path, 48, 32, fps) as writer:
        for batch in np.split(greys(24), [9, 21]):
            writer.write(batch)
    assert levels(path) == list(range(24))
    assert VideoReader(path).fps == fps
    assert list(tmp_path.iterdir()) == [path]
    assert threading.active_count() == threads


def test_an_interrupted_video_plays_and_spares_the_old_one(tmp_path):
    (tmp_path / "v.mp4").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), VideoWriter(tmp_path / "v.mp4", 48, 32, overwrite=True) as writer:
        writer.write(greys(9))
        raise KeyboardInterrupt
    assert levels(writer.partial) == list(range(9))
    assert (tmp_path / "v.mp4").read_bytes() == b"old"


def test_odd_sides_gain_a_line(tmp_path):
    with VideoWriter(tmp_path / "v.mp4", 47, 31) as writer:
        writer.write(greys(1, height=31, width=47))
    assert [frame.shape for frame in VideoReader(tmp_path / "v.mp4")] == [(32, 48, 3)]


def write_with_pyav(path, frames, stamps, pixels="yuv420p"):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"qp": "0"})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.codec_context.pix_fmt = pixels
        for image, stamp in zip(frames, stamps, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_uneven_timing_is_made_steady(tmp_path):
    path = write_with_pyav(tmp_path / "v.mkv", greys(4), [0, 1, 4, 5])
    assert levels(path, fps=10) == [0, 1, 1, 1, 2, 3]
    assert levels(path, fps=5) == [0, 1, 2]


def test_ten_bit_video_reads_like_eight_bit(tmp_path):
    assert levels(write_with_pyav(tmp_path / "v.mp4", greys(5), range(5), "yuv420p10le")) == list(range(5))


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", "libx264"), ("v.mkv", "libx264"), ("v.webm", "libvpx")])
def test_half_a_download_is_refused(tmp_path, name, codec):
    noise = np.random.default_rng(0).integers(0, 255, (24, 64, 64, 3), np.uint8)
    whole = (ours if name == "v.mp4" else partial(foreign, codec=codec))(tmp_path / name, noise, fps=4)
    assert whole.frame_count == 24
    data = (tmp_path / name).read_bytes()
    for share in (0.4, 0.6, 0.8):
        with pytest.raises(RecapError, match=r"incomplete: it holds [1-5]\.\d s of its 6\.0 s"):
            VideoReader(io.BytesIO(data[: int(share * len(data))]))


def test_a_partial_file_plays_wherever_the_disk_fills(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in range(2500, 2660, 3):  # every part of a fragment
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(RecapError, match="Could not write"), VideoWriter(tmp_path / "v.mp4", 48, 32) as writer:
                for batch in np.split(greys(24), 8):
                    writer.write(batch)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert levels(writer.partial) == list(range(max(5, VideoReader(writer.partial).frame_count)))


def test_a_frame_that_a_kill_cut_short_is_not_counted(tmp_path):
    with pytest.raises(KeyboardInterrupt), VideoWriter(tmp_path / "v.mp4", 64, 64) as writer:
        writer.write(np.random.default_rng(0).integers(0, 255, (9, 64, 64, 3), np.uint8))
        raise KeyboardInterrupt
    video = VideoReader(io.BytesIO(writer.partial.read_bytes()[:-1500]))
    assert video.frame_count == len(list(video)) == 8


def test_what_is_not_a_video_is_named(tmp_path):
    (tmp_path / "notes.mp4").write_text("hello")
    with pytest.raises(RecapError, match=r"notes\.mp4 cannot be read as a video"):
        VideoReader(tmp_path / "notes.mp4")


def test_a_playlist_under_a_videos_name_does_not_open_its_neighbours(tmp_path):
    write_with_pyav(tmp_path / "private.mp4", greys(2), range(2))
    (tmp_path / "shared.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(RecapError, match="a list of other files"):
        VideoReader(tmp_path / "shared.mp4")
