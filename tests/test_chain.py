"""Ranges, pieces and appending, on videos whose frames are numbered."""

import math
import random
from fractions import Fraction
from io import BytesIO
from itertools import islice

import av
import numpy as np
import pytest
import torch

from recap_core.chain.append import append
from recap_core.chain.images import FrameRange, check_fits, to_frames
from recap_core.chain.pieces import Pieces
from recap_core.chain.sound import Sound
from recap_core.errors import RecapError
from recap_core.video.reader import VideoReader
from tests.numbered_videos import foreign, numbered, numbers, ours, packets


def fade(images, multiplier):
    size = ((len(images) - 1) * multiplier + 1, *images.shape[1:3])
    volume = torch.nn.functional.interpolate(images.movedim(-1, 0)[None], size, mode="trilinear", align_corners=True)
    return volume[0].movedim(0, -1)


def as_images(frames):
    return torch.tensor(frames) / 255


def psnr(a, b):
    return -10 * math.log10((a - b).square().mean())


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
        part = FrameRange(video, first, count, wanted)
        images, overlap = part.read(part.whole, math.inf), part.lead
        assert overlap == min(first, wanted)
        assert np.array_equal(to_frames(images), whole[first - overlap : first + count if count else None])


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
        FrameRange(ours(tmp_path / "v.mp4", numbered(5)), 5, 1)
    check_fits(957, 832, 480, 10e9)
    with pytest.raises(RecapError, match=r"4\.6 GB .* at most 834 frames"):
        check_fits(957, 832, 480, 8e9)


def through(pieces, batch, node, lead=0):
    joined = []
    while True:
        joined += pieces.join(node(batch[lead + pieces.window.start : lead + pieces.window.stop]))
        if pieces.advance() is None:
            return torch.stack(joined)


def test_pieces_give_what_the_whole_batch_would():
    dice = random.Random(0)
    for _ in range(300):
        count, length, multiplier, holds = (
            dice.randint(2, 40),
            dice.randint(2, 12),
            dice.randint(1, 3),
            dice.randrange(2),
        )
        overlap = dice.randrange(length)
        lead, lengths = dice.randint(0, overlap), set()
        holds *= min(count, length) > 3  # with fewer frames, the two kinds of interpolator look alike

        def node(images, multiplier=multiplier, holds=holds, lengths=lengths):
            lengths.add(len(images))
            return torch.cat([fade(images, multiplier), *[images[-1:]] * holds * (multiplier - 1)])

        batch = torch.arange(lead + count, dtype=torch.float32).view(-1, 1, 1, 1)
        pieces = Pieces(range(-lead, count), length, overlap, dice.random() < 0.5)
        joined = through(pieces, batch, node, lead)
        assert lengths == {length if count > length else lead + count}
        expected = node(batch)[(lead - 1) * multiplier + 1 if lead else 0 :]
        assert len(joined) == len(expected) == pieces.frame_count and torch.allclose(joined, expected, atol=1e-4)


@pytest.mark.parametrize(("fades", "middle"), [(True, [1, 2, 3]), (False, [0, 0, 0])])
def test_overlapping_pieces_fade_into_one_another(fades, middle):
    levels = iter([0.0, 4.0])
    joined = through(Pieces(range(7), 5, 3, fades), torch.zeros(7), lambda images: images + next(levels))
    assert joined.tolist() == [0, 0, *middle, 4, 4]


def test_pieces_that_cannot_be_joined_are_refused_at_the_first():
    with pytest.raises(RecapError, match="8 frames came back with 5"):
        Pieces(range(20), 8, 0, True).join(torch.zeros(5))
    with pytest.raises(RecapError, match="overlap of 8 leaves nothing"):
        Pieces(range(20), 8, 8, True)
    with pytest.raises(RecapError, match="Nothing is left"):
        Pieces(range(-2, 0), 0, 0, True).join(torch.zeros(2))


def test_windows_on_a_range_are_slices_of_it(tmp_path):
    part = FrameRange(ours(tmp_path / "v.mp4", numbered(20)), 4, 13, 2)
    for window in (range(-2, 4), range(2, 8), range(6, 12), range(7, 13)):
        assert numbers(to_frames(part.read(window, math.inf))) == [4 + number for number in window]


def test_appending_leaves_old_packets_untouched(tmp_path):
    video, before = None, []
    for index, images in enumerate(as_images(numbered(22)).split(7)):
        append(video, images, 29.97, path := tmp_path / f"{index}.mp4")
        assert packets(path)[: len(before)] == before
        video, before = VideoReader(path), packets(path)
    assert video.fps == Fraction(30000, 1001) and numbers(video) == list(range(22))


def test_a_foreign_video_is_converted_once_and_keeps_its_sound(tmp_path):
    video, images = foreign(tmp_path / "0.mp4", numbered(16), sound="aac"), as_images(numbered(20))
    append(video, images[16:18], 16, tmp_path / "1.mp4")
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
    ("width", "fps", "message"),
    [(64, 16, "64x32 and the video is 48x32"), (48, 32, "32 frames a second")],
)
def test_pieces_that_do_not_belong_are_refused(tmp_path, width, fps, message):
    video = ours(tmp_path / "v.mp4", numbered(2))
    with pytest.raises(RecapError, match=message):
        append(video, torch.zeros(2, 32, width, 3), fps, tmp_path / "out.mp4")


def with_sound(path, codec, rate, seconds=1, spoil=False):
    """16 frames a second, and noise for sound."""
    with av.open(path, "w") as container:
        stream, track = container.add_stream("mpeg4", rate=16), container.add_stream(codec, rate=rate, layout="mono")
        stream.codec_context.height, stream.codec_context.width, track.codec_context.bit_rate = 32, 48, 4 * rate
        wave = np.random.default_rng(0).uniform(-0.5, 0.5, (1, rate * seconds)).astype(np.float32)
        samples = av.AudioFrame.from_ndarray(wave, format="flt", layout="mono")
        samples.sample_rate, samples.pts = rate, 0
        for packet in [*track.encode(samples), *track.encode()]:
            if spoil and packet.pts > rate / 2:
                packet.update(b"\xff" * packet.size)
            container.mux(packet)
        for frame in numbered(16 * seconds):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.copy(), format="rgb24")))
        container.mux(stream.encode())
    return VideoReader(path)


@pytest.mark.parametrize(("name", "codec", "rate"), [("v.mkv", "libmp3lame", 8000), ("v.wmv", "wmav2", 44_100)])
def test_sound_that_an_mp4_refuses_or_that_lacks_times_is_converted(tmp_path, name, codec, rate):
    append(with_sound(tmp_path / name, codec, rate), torch.zeros(8, 32, 48, 3), 16, tmp_path / "out.mp4")
    with av.open(tmp_path / "out.mp4") as container:
        seconds = sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0))
    assert seconds == pytest.approx(1.5, abs=0.03)


def test_damaged_sound_is_refused_before_any_frame_is_made(tmp_path):
    video = with_sound(tmp_path / "v.mkv", "mp2", 48_000, spoil=True)
    with pytest.raises(RecapError, match=r"The sound of v\.mkv cannot be read"):
        append(video, torch.zeros(1, 32, 48, 3), 16, tmp_path / "out.mp4", on_frames=pytest.fail)


def test_a_video_in_memory_gives_both_its_frames_and_its_sound(tmp_path):
    images = torch.rand(32, 96, 128, 3, generator=torch.Generator().manual_seed(0))  # more than FFmpeg buffers
    append(
        None,
        images,
        16,
        first := tmp_path / "1.mp4",
        sound=Sound.of_video(with_sound(tmp_path / "v.mkv", "aac", 44_100, 2)),
    )
    append(VideoReader(BytesIO(first.read_bytes())), images[:1], 16, second := tmp_path / "2.mp4")
    assert packets(second)[:32] == packets(first) and packets(second, "audio") == packets(first, "audio")


def test_real_footage_survives_writing_and_reading(tmp_path, clips):
    source = as_images(np.stack(list(islice(VideoReader(clips / "bunny.mp4"), 6))))
    read = as_images(np.stack(list(ours(tmp_path / "v.mp4", to_frames(source)))))
    assert psnr(read, source) > 40 and abs((read - source).mean()) < 0.25 / 255
