"""A file reads as a browser shows it. Each is made from a colour card, which must come back."""

import io
import struct
import zlib
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageCms

from recap_core.errors import RecapError
from recap_core.video.reader import VideoReader
from recap_core.video.stills import read_image

SAMPLES = Path(__file__).with_name("videos")
CARD = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (224, 172, 140)]], np.uint8)
CLEAR_CARD = np.dstack([CARD, np.array([[0, 255], [255, 128]], np.uint8)])
ON_GREY = np.array([[(128, 128, 128), CARD[0, 1]], [CARD[1, 0], (176, 150, 134)]])


def drawn(card=CARD, width=64, height=48):
    return card.repeat(height // 2, 0).repeat(width // 2, 1)


def error(frame, card=CARD):
    height, width = frame.shape[:2]
    return abs(frame[height // 4 :: height // 2, width // 4 :: width // 2] - card.astype(int)).max()


def yuv(rgb, red, blue, full=False):
    """Planes by the standards' own formula, for the weights of red and blue."""
    r, g, b = np.moveaxis(rgb / 255, -1, 0)
    y = red * r + (1 - red - blue) * g + blue * b
    black, luma, chroma = (0, 255, 255) if full else (16, 219, 224)
    planes = black + luma * y, 128 + chroma * (b - y) / (2 - 2 * blue), 128 + chroma * (r - y) / (2 - 2 * red)
    return av.VideoFrame.from_ndarray(np.stack(planes).round().astype(np.uint8), format="yuv444p")


def encoded(frames, container="mp4", codec="libx264", pixels="yuv420p", options=None, title="", **tags):
    with av.open(data := io.BytesIO(), "w", format=container) as file:
        file.metadata["title"] = title
        stream = file.add_stream(codec, rate=16, options=options or {})
        settings = {"width": frames[0].width, "height": frames[0].height, "pix_fmt": pixels} | tags
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for number, frame in enumerate(frames):
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return data


def rgb(image):
    return av.VideoFrame.from_ndarray(image, format="rgba" if image.shape[2] == 4 else "rgb24")


BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)


@pytest.mark.parametrize(
    ("size", "weights", "tags"),
    [
        ((1280, 544), BT601, {}),  # the sizes at which Chromium changes its mind
        ((64, 720), BT709, {}),
        ((64, 720), BT601, {"colorspace": 6}),
        ((64, 48), BT709, {"colorspace": 1}),
        ((64, 48), BT709, {"colorspace": 1, "color_range": 2}),
        ((64, 48), BT2020, {"colorspace": 9}),
    ],
)
@pytest.mark.parametrize(("container", "codec"), [("mp4", "libx264"), ("webm", "libvpx-vp9")])
def test_the_matrix_and_range_are_the_tagged_ones_or_go_by_height(size, weights, tags, container, codec):
    frame = yuv(drawn(CARD, *size), *weights, full="color_range" in tags)
    options = {"qp": "0"} if codec == "libx264" else {"lossless": "1", "deadline": "realtime"}
    (shown,) = VideoReader(encoded([frame], container, codec, "yuv444p", options, **tags))
    assert error(shown) <= 2


@pytest.mark.parametrize("name", ["hlg.mov", "pq.webm", "bt2020.webm", "p3.webm"])
def test_hdr_and_wide_colour_come_back_to_the_card(name):
    assert error(next(iter(VideoReader(SAMPLES / name)))) <= 6


@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_highlights_are_bent_and_not_clipped(transfer):
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[None, :, None], (16, 256, 3))
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    (shown,) = VideoReader(encoded([yuv(ramp, *BT2020)], pixels="yuv444p", options={"qp": "0"}, **tags))
    levels, white = shown[8, :, 1].astype(int), round(255 * (0.58 if transfer == 16 else 0.75))
    assert levels[0] == 0 and (np.diff(levels) >= 0).all()
    assert 230 <= levels[white] < levels[white + 15] < levels[-1]


@pytest.mark.parametrize(
    ("codec", "pixels"),
    [("libx265", "yuv420p12le"), ("prores_ks", "yuv422p10le"), ("png", "rgb48be"), ("mjpeg", "yuvj420p")],
)
def test_every_depth_gives_the_card(codec, pixels):
    options = {"x265-params": "lossless=1:log-level=none"} if codec == "libx265" else {}
    (shown,) = VideoReader(encoded([rgb(drawn())], "mov", codec, pixels, options))
    assert error(shown) <= 3


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ((1, 0, 0, 1), CARD),
        ((-1, 0, 0, 1), np.fliplr(CARD)),
        ((1, 0, 0, -1), np.flipud(CARD)),
        ((-1, 0, 0, -1), np.rot90(CARD, 2)),
        ((0, -1, 1, 0), np.rot90(CARD)),
        ((0, 1, -1, 0), np.rot90(CARD, -1)),
        ((0, 1, 1, 0), CARD.swapaxes(0, 1)),
        ((0, -1, -1, 0), np.rot90(CARD, 2).swapaxes(0, 1)),
    ],
)
def test_every_display_matrix_is_obeyed(matrix, expected):
    data, (a, b, c, d) = bytearray(encoded([rgb(drawn())], options={"qp": "0"}).getvalue()), np.array(matrix) << 16
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    (shown,) = video = VideoReader(io.BytesIO(data))
    assert shown.shape[:2] == (video.height, video.width) == ((64, 48) if b else (48, 64))
    assert error(shown, expected) <= 3 and video.turned == (expected is not CARD)


@pytest.mark.parametrize(
    ("container", "codec", "pixels"),
    [
        ("webm", "libvpx", "yuva420p"),
        ("webm", "libvpx-vp9", "yuva420p"),
        ("mov", "prores_ks", "yuva444p10le"),
        ("mov", "png", "rgba"),
        ("mov", "png", "rgba64be"),
        ("mov", "qtrle", "argb"),
        ("matroska", "ffv1", "yuva444p16le"),
    ],
)
def test_what_is_transparent_is_grey(container, codec, pixels):
    options = {"auto-alt-ref": "0", "g": "2"} if "vpx" in codec else {}
    video = VideoReader(encoded([rgb(drawn(CLEAR_CARD)) for _ in range(4)], container, codec, pixels, options))
    assert [error(frame, ON_GREY) <= 4 for frame in (*video, *video.read(3))] == [True] * 5


def test_interlaced_motion_has_no_combing():
    fields = np.zeros((12, 64, 128, 3), np.uint8)
    for number, field in enumerate(fields):
        field[:, 6 * number : 6 * number + 30] = 255
    woven = fields[::2].copy()
    woven[:, 1::2] = fields[1::2, 1::2]
    video = VideoReader(encoded([*map(rgb, woven)], options={"qp": "4", "g": "2", "x264-params": "tff=1"}))
    shown = np.stack(list(video))
    assert (
        len(shown) == 6 and abs(np.diff(shown.astype(int), axis=1)).mean() < abs(np.diff(woven / 1, axis=1)).mean() / 10
    )
    assert np.array_equal(list(video.read(4)), shown[4:])


def test_a_change_of_size_keeps_the_first_size_and_each_shape():
    parts = (
        encoded([rgb(drawn(CARD, *size))], "h264", options={"qp": "0"}) for size in ((64, 48), (128, 96), (48, 72))
    )
    first, larger, narrow = VideoReader(io.BytesIO(b"".join(part.getvalue() for part in parts)))
    assert first.shape == larger.shape == narrow.shape == (48, 64, 3)
    assert max(error(larger), error(narrow[:, 16:48])) <= 3 and not narrow[:, :16].any() and not narrow[:, 48:].any()


@pytest.mark.parametrize("kind", ["webp", "png", "gif", "avif"])
def test_an_animated_image_is_a_video(kind):
    frames = np.full((3, 32, 32, 4), (255, 0, 0, 0), np.uint8)
    frames[:, :16] = frames[:, :, :2] = [[[(100 * number,) * 3 + (255,)]] for number in range(3)]
    first, *rest = map(Image.fromarray, frames)
    first.save(data := io.BytesIO(), kind, save_all=True, append_images=rest, duration=[40, 40, 120])
    video = VideoReader(data)
    assert (video.fps, video.frame_count, video.width) == (25, 5, 32)
    assert [round(frame[4, 4, 1] / 100) for frame in video.read(1)] == [1, 2, 2, 2]
    assert abs(np.stack(list(video))[:, 28, 16:] - 128.0).max() <= 2


def test_a_gif_without_delays_runs_at_ten_frames_a_second_and_a_poster_is_skipped():
    first, *rest = (Image.new("RGB", (8, 8), (level,) * 3) for level in (0, 100, 200))
    first.save(gif := io.BytesIO(), "gif", save_all=True, append_images=rest, duration=10)
    assert (VideoReader(gif).fps, VideoReader(gif).frame_count) == (10, 3)
    first.save(png := io.BytesIO(), "png", save_all=True, append_images=rest, duration=50, default_image=True)
    assert [frame[0, 0, 0] for frame in VideoReader(png)] == [100, 200]


def png(path, depth, kind, row, **chunks):
    """Two pixels, byte for byte as the standard lays them out."""
    parts = {"IHDR": struct.pack(">2I5B", 2, 1, depth, kind, 0, 0, 0).hex(), **chunks}
    parts |= {"IDAT": zlib.compress(bytes.fromhex("00" + row)).hex(), "IEND": ""}
    bodies = [name.encode() + bytes.fromhex(data) for name, data in parts.items()]
    chunked = (struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunked))
    return path


@pytest.mark.parametrize(
    ("depth", "kind", "row", "chunks", "level"),
    [
        (1, 0, "80", {"tRNS": "0001"}, 0),
        (2, 0, "60", {"tRNS": "0001"}, 170),
        (4, 0, "3a", {"tRNS": "0003"}, 170),
        (8, 0, "33aa", {"tRNS": "0033"}, 170),
        (16, 0, "3344aaaa", {"tRNS": "3344"}, 170),
        (8, 2, "112233aaaaaa", {"tRNS": "001100220033"}, 170),
        (16, 2, "110122023303" + "aa" * 6, {"tRNS": "110122023303"}, 170),
        (1, 3, "40", {"PLTE": "ff0000aaaaaa", "tRNS": "00"}, 170),
        (8, 3, "0001", {"PLTE": "ff0000aaaaaa", "tRNS": "00ff"}, 170),
        (8, 4, "3300aaff", {}, 170),
        (16, 4, "33330000aaaaffff", {}, 170),
        (16, 6, "33" * 6 + "0000" + "aa" * 6 + "ffff", {}, 170),
    ],
)
def test_a_png_of_every_depth_keeps_its_transparency(tmp_path, depth, kind, row, chunks, level):
    ((clear, solid),) = read_image(path := png(tmp_path / "a.png", depth, kind, row, **chunks))
    assert clear[3] == 0 and solid.tolist() == [level, level, level, 255]
    assert next(iter(VideoReader(path)))[0, :, 0].tolist() == [128, level]


def test_a_png_with_a_damaged_chunk_is_named(tmp_path):
    with pytest.raises(RecapError, match=r"a\.png cannot be read as an image"):
        read_image(png(tmp_path / "a.png", 8, 0, "33aa", pHYs="00"))


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tiff"])
def test_a_colour_profile_is_obeyed_and_a_damaged_one_passed_over(tmp_path, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    for stored, expected in ((swapped, CLEAR_CARD[..., [2, 1, 0, 3]]), (profile[:200], CLEAR_CARD)):
        Image.fromarray(drawn(CLEAR_CARD)).save(tmp_path / name, icc_profile=stored, lossless=True, exact=True)
        assert error(read_image(tmp_path / name), expected) <= 1


def test_a_cmyk_jpeg_gives_the_card(tmp_path):
    Image.fromarray(drawn()).convert("CMYK").save(tmp_path / "a.jpg", quality=95)
    assert error(read_image(tmp_path / "a.jpg")[..., :3]) <= 2


def test_wide_pixels_are_made_square_whatever_the_titles_encoding():
    video = VideoReader(with_latin_title(sample_aspect_ratio=Fraction(3, 2)))
    assert [frame.shape for frame in video] == [(48, 96, 3)]


def with_latin_title(**tags):
    data = encoded([rgb(drawn())], "matroska", title="Caf?", **tags).getvalue()
    assert data.count(b"Caf?") == 1
    return io.BytesIO(data.replace(b"Caf?", b"Caf\xe9"))
