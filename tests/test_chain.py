"""Ranges, appending and the piecewise route, on videos whose pictures are numbered."""

import math
import random
from fractions import Fraction
from io import BytesIO
from itertools import islice

import av
import numpy as np
import pytest
import torch

from recap_core.chain.append import append, repeated
from recap_core.chain.enhance import Interpolator, Upscaler, enhance
from recap_core.chain.images import check_fits, read_range, to_pictures
from recap_core.chain.interpolate import FlowInterpolation
from recap_core.errors import RecapError
from recap_core.novelty.flow import dis
from recap_core.video.reader import VideoReader
from tests.numbered_videos import beep, foreign, numbered, numbers, ours, packets

by_flow = FlowInterpolation(dis, torch.device("cpu"))
doubler = Upscaler(lambda images: images.repeat_interleave(2, 1).repeat_interleave(2, 2), 2)


def fade(images, multiplier):
    size = ((len(images) - 1) * multiplier + 1, *images.shape[1:3])
    volume = torch.nn.functional.interpolate(images.movedim(-1, 0)[None], size, mode="trilinear", align_corners=True)
    return volume[0].movedim(0, -1)


def as_images(pictures):
    return torch.tensor(pictures) / 255


def psnr(a, b):
    return -10 * math.log10((a - b).square().mean())


def scene(time):
    """A textured square that moves over a textured, panning ground. It can be drawn exactly at any moment."""
    y, x = torch.meshgrid(torch.arange(96.0), torch.arange(128.0), indexing="ij")

    def texture(seed, x, y):
        across, down, phase = torch.rand(3, 3, 24, 1, 1, generator=torch.Generator().manual_seed(seed)) - 0.5
        return (0.5 + (across * x + down * y + 9 * phase).sin().sum(1) / 24).clamp(0, 1).movedim(0, -1)

    u, v = x - 50 - 8 * time, y - 44 - 4 * time
    return torch.where((u.abs().maximum(v.abs()) < 22)[..., None], texture(1, u, v), texture(2, x + 3 * time, y))


@pytest.mark.parametrize(
    ("name", "codec", "start"),
    [
        ("v.mp4", "libx264", 0),
        ("v.mkv", "libx264", 3),
        ("v.webm", "libvpx", 0),
        ("v.ts", "libx264", 2),
        ("v.avi", "libx264", 0),
    ],
)
def test_any_range_is_a_slice_of_the_whole(tmp_path, name, codec, start):
    video = foreign(tmp_path / name, numbered(40), codec, start=start)
    whole, dice = np.stack(list(video)), random.Random(0)
    assert video.frame_count == 40 and numbers(whole) == list(range(40))
    for first in (0, 7, 8, 9, 39, *dice.sample(range(40), 5)):
        count, wanted = dice.randrange(12), dice.randrange(4)
        images, overlap = read_range(video, first, count, wanted, math.inf)
        assert overlap == min(first, wanted)
        assert np.array_equal(to_pictures(images), whole[first - overlap : first + count if count else None])


def test_a_range_at_another_rate_is_a_slice_too(tmp_path):
    foreign(tmp_path / "v.mp4", numbered(40))
    for fps in (7, 25):
        video = VideoReader(tmp_path / "v.mp4", fps)
        whole = numbers(video)
        assert video.frame_count == len(whole)
        assert all(numbers(video.read(start)) == whole[start:] for start in range(0, len(whole), 3))


def test_a_late_range_does_not_decode_what_comes_before(tmp_path):
    video = ours(tmp_path / "v.mp4", numbered(40), fps=4)
    stored = bytearray((tmp_path / "v.mp4").read_bytes())
    place = stored.index(packets(tmp_path / "v.mp4")[16])
    stored[place : place + 8] = b"\xff" * 8
    (tmp_path / "v.mp4").write_bytes(stored)
    assert numbers(video.read(33)) == list(range(33, 40))
    with pytest.raises(RecapError, match="cannot be read"):
        list(video)


def test_bad_ranges_are_refused(tmp_path):
    with pytest.raises(RecapError, match="frames 0 to 4"):
        read_range(ours(tmp_path / "v.mp4", numbered(5)), 5, 1, 0, math.inf)
    check_fits(957, 832, 480, 10e9)
    with pytest.raises(RecapError, match=r"4\.6 GB .* at most 834 frames .* Upscale and Interpolate Video"):
        check_fits(957, 832, 480, 8e9)


@pytest.mark.parametrize(("overlap", "multiplier"), [(0, 1), (3, 1), (1, 2), (2, 3)])
def test_pieces_join_with_every_picture_once_and_old_packets_untouched(tmp_path, overlap, multiplier):
    source, video, before = ours(tmp_path / "v.mp4", numbered(22), Fraction(30000, 1001)), None, []
    for start in range(0, 22, 7):
        images, used = read_range(source, start, 7, overlap, math.inf)
        path = tmp_path / f"{start}.mp4"
        append(video, fade(images, multiplier), 29.97003 * multiplier, path, skip=repeated(used, multiplier))
        assert packets(path)[: len(before)] == before
        video, before = VideoReader(path), packets(path)
    assert video.fps == source.fps * multiplier
    expected = fade(as_images(np.stack(list(source))), multiplier)
    assert torch.allclose(as_images(np.stack(list(video))), expected, atol=1.6 / 255)


def test_a_foreign_video_is_converted_once_and_keeps_its_sound(tmp_path):
    video, images = foreign(tmp_path / "0.mp4", numbered(16), sound="aac"), as_images(numbered(20))
    append(video, images[:18], 16, tmp_path / "1.mp4", skip=16)
    append(VideoReader(tmp_path / "1.mp4"), images[18:], 16, tmp_path / "2.mp4")
    assert numbers(VideoReader(tmp_path / "2.mp4")) == list(range(20))
    assert packets(tmp_path / "2.mp4")[:18] == packets(tmp_path / "1.mp4")
    assert packets(tmp_path / "2.mp4", "audio") == packets(tmp_path / "0.mp4", "audio")


@pytest.mark.parametrize("channels", [1, 4])
def test_grey_alpha_and_odd_sides_can_be_appended(tmp_path, channels):
    images = as_images(numbered(4, 31, 47))[..., :1].expand(-1, -1, -1, channels)
    append(None, images[:2], 16, tmp_path / "1.mp4")
    append(VideoReader(tmp_path / "1.mp4"), images[2:], 16, tmp_path / "2.mp4")
    assert numbers(VideoReader(tmp_path / "2.mp4")) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("width", "fps", "skip", "message"),
    [(64, 16, 0, "64x32 and the video is 48x32"), (48, 32, 0, "32 frames a second"), (48, 16, 2, "Nothing is left")],
)
def test_pieces_that_do_not_belong_are_refused(tmp_path, width, fps, skip, message):
    video = ours(tmp_path / "v.mp4", numbered(2))
    with pytest.raises(RecapError, match=message):
        append(video, torch.zeros(2, 32, width, 3), fps, tmp_path / "out.mp4", skip=skip)


@pytest.mark.parametrize("multiplier", [2, 4])
def test_in_between_pictures_match_the_true_ones(multiplier):
    truth = torch.stack([scene(step / multiplier) for step in range(multiplier + 1)])
    made, faded = by_flow(truth[::multiplier], multiplier), fade(truth[::multiplier], multiplier)
    assert torch.equal(made[::multiplier], truth[::multiplier])
    for step in range(1, multiplier):
        assert psnr(made[step], truth[step]) > max(29, psnr(faded[step], truth[step]) + 3)  # what is left is its edge
        assert psnr(made[step, 36:56, 44:64], truth[step, 36:56, 44:64]) > 38  # inside the square


def test_a_cut_is_not_morphed():
    images = torch.stack([scene(0), scene(40).flip(0) / 2])
    assert torch.equal(by_flow(images, 2)[1], images[0])


def test_the_size_of_the_pieces_leaves_no_trace(tmp_path):
    video = ours(tmp_path / "v.mp4", to_pictures(torch.stack([scene(time / 2) for time in range(5)])))
    for name, size in (("ones", 1), ("twos", 2 * 2 * 192 * 256 * 12), ("whole", 2**40)):
        enhance(video, tmp_path / f"{name}.mp4", doubler, Interpolator(by_flow, 2), piece_bytes=size)
    assert packets(tmp_path / "ones.mp4") == packets(tmp_path / "twos.mp4") == packets(tmp_path / "whole.mp4")


@pytest.mark.parametrize("count", [1, 2, 11])
def test_no_picture_is_lost_or_doubled(tmp_path, count):
    video = ours(tmp_path / "v.mp4", numbered(count))
    enhance(video, tmp_path / "out.mp4", doubler, Interpolator(fade, 2), scale=1.5, piece_bytes=300_000)
    result = VideoReader(tmp_path / "out.mp4")
    assert (result.width, result.height, result.fps) == (72, 48, 32)
    assert numbers(result, steps=2) == list(range(2 * count - 1))


@pytest.mark.parametrize(
    ("name", "sound", "start"), [("v.mp4", "aac", 0), ("v.mov", "pcm_s16le", 0), ("v.mkv", "aac", 2)]
)
def test_sound_stays_in_step(tmp_path, name, sound, start):
    video = foreign(tmp_path / name, numbered(16), sound=sound, start=start)
    enhance(video, tmp_path / "out.mp4", None, Interpolator(fade, 2))
    assert beep(tmp_path / "out.mp4") == pytest.approx(0.5, abs=0.005)
    with av.open(tmp_path / "out.mp4") as container:
        assert container.streams.video[0].start_time == 0


def with_sound(path, codec, rate, seconds=1, spoil=False):
    """16 pictures a second, and noise for sound."""
    with av.open(path, "w") as container:
        stream, track = container.add_stream("mpeg4", rate=16), container.add_stream(codec, rate=rate, layout="mono")
        stream.height, stream.width, track.bit_rate = 32, 48, 4 * rate
        wave = np.random.default_rng(0).uniform(-0.5, 0.5, (1, rate * seconds)).astype(np.float32)
        samples = av.AudioFrame.from_ndarray(wave, format="flt", layout="mono")
        samples.sample_rate, samples.pts = rate, 0
        for packet in [*track.encode(samples), *track.encode()]:
            if spoil and packet.pts > rate / 2:
                packet.update(b"\xff" * packet.size)
            container.mux(packet)
        for picture in numbered(16 * seconds):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture.copy(), format="rgb24")))
        container.mux(stream.encode())
    return VideoReader(path)


@pytest.mark.parametrize(("name", "codec", "rate"), [("v.mkv", "libmp3lame", 8000), ("v.wmv", "wmav2", 44_100)])
def test_sound_that_an_mp4_refuses_or_that_lacks_times_is_converted(tmp_path, name, codec, rate):
    append(with_sound(tmp_path / name, codec, rate), torch.zeros(8, 32, 48, 3), 16, tmp_path / "out.mp4")
    with av.open(tmp_path / "out.mp4") as container:
        seconds = sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0))
    assert seconds == pytest.approx(1, abs=0.1)


def test_damaged_sound_is_refused_before_any_picture_is_made(tmp_path):
    video = with_sound(tmp_path / "v.mkv", "mp2", 48_000, spoil=True)
    with pytest.raises(RecapError, match=r"The sound of v\.mkv cannot be read"):
        enhance(video, tmp_path / "out.mp4", Upscaler(lambda images: pytest.fail("a picture was made"), 1))


def test_a_video_in_memory_gives_both_its_pictures_and_its_sound(tmp_path):
    images = torch.rand(32, 96, 128, 3, generator=torch.Generator().manual_seed(0))  # more than FFmpeg buffers
    append(None, images, 16, first := tmp_path / "1.mp4", sound=with_sound(tmp_path / "v.mkv", "aac", 44_100, 2))
    append(VideoReader(BytesIO(first.read_bytes())), images[:1], 16, second := tmp_path / "2.mp4")
    assert packets(second)[:32] == packets(first) and packets(second, "audio") == packets(first, "audio")


def test_a_cancelled_run_leaves_nothing(tmp_path):
    def cancel(done, picture):
        raise KeyboardInterrupt

    video = ours(tmp_path / "v.mp4", numbered(4))
    with pytest.raises(KeyboardInterrupt):
        enhance(video, tmp_path / "out.mp4", doubler, on_pictures=cancel, piece_bytes=1)
    assert list(tmp_path.iterdir()) == [tmp_path / "v.mp4"]


def test_nan_from_an_upscaler_is_not_saved_as_black(tmp_path):
    video = ours(tmp_path / "v.mp4", numbered(4))
    with pytest.raises(RecapError, match="holds NaN"):
        enhance(video, tmp_path / "out.mp4", Upscaler(lambda images: images * torch.nan, 1))
    assert list(tmp_path.iterdir()) == [tmp_path / "v.mp4"]


def test_real_footage_survives_writing_and_reading(tmp_path, clips):
    source = as_images(np.stack(list(islice(VideoReader(clips / "bunny.mp4"), 6))))
    read = as_images(np.stack(list(ours(tmp_path / "v.mp4", to_pictures(source)))))
    assert psnr(read, source) > 40 and abs((read - source).mean()) < 0.25 / 255
