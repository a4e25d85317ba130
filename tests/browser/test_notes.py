"""The further steps that the templates' notes suggest."""

import shutil

import av
import numpy as np
import pytest

from recap_core.video.reader import VideoReader
from tests.browser.test_templates import saved_videos
from tests.host.test_chain import interpolators  # noqa: F401
from tests.numbered_videos import beep, foreign, numbered

pytestmark = pytest.mark.host

SAMPLER, EXPORT = "RecapAutoregressiveSampler", "RecapUpscaleInterpolate"


def result(editor):
    (path,) = saved_videos(editor, editor.queue())
    return np.stack(list(VideoReader(path))).astype(int)


def test_the_marked_video_is_exported(editor):
    editor.open_template("Inspect the bank", "Marks")
    editor.do("set", "RecapTraceVideo", {"flow": "dis"})
    editor.do("add", EXPORT, [0, 900], {"video": "RecapBankVisualizer"})
    marked, plain = result(editor), np.stack(list(VideoReader(editor.server.file("input/sample.mp4"))))
    assert len(marked) == len(plain) and np.abs(marked - plain).max() > 60


def test_a_clip_takes_the_place_of_the_picture(editor):
    foreign(editor.server.file("input/nine.mp4"), numbered(9))
    editor.open_template("Start from a picture", "Clip")
    from_picture = result(editor)
    editor.do("add", "LoadVideo", [0, 900])
    editor.do("set", "LoadVideo", {"file": "nine.mp4"})
    editor.do("add", "RecapStartFromVideo", [400, 900], {"video": "LoadVideo"})
    editor.do("wire", SAMPLER, {"start": "RecapStartFromVideo"})
    from_clip = result(editor)
    assert len(from_clip) == 20 and np.abs(from_clip[0] - from_picture[0]).mean() > 1


def test_a_later_pin_leaves_the_opening_as_it_is_without_one(editor):
    editor.open_template("Pin a character", "Later")
    editor.do("set", SAMPLER, {"seconds": 3})
    editor.do("set", "RecapPinReference", {"time": "0:02"})
    pinned = result(editor)
    editor.do("remove", "RecapPinReference")
    plain = result(editor)
    assert np.array_equal(pinned[:21], plain[:21]) and not np.array_equal(pinned[-1], plain[-1])


@pytest.mark.parametrize("name", ["Any image node over a whole video", "Refine with a larger Wan"])
def test_count_tries_a_few_frames(editor, name):
    editor.open_template(name, f"{name}, a try")
    editor.do("set", "RecapVideoFrames", {"count": 5})
    assert len(result(editor)) == 5


def test_music_is_added(editor):
    foreign(editor.server.file("input/music.mp4"), numbered(16), sound="aac")
    editor.open_template("Upscale and interpolate", "Music")
    editor.do("add", "LoadAudio", [0, 900])
    editor.do("set", "LoadAudio", {"audio": "music.mp4"})
    editor.do("wire", EXPORT, {"audio": "LoadAudio"})
    (path,) = saved_videos(editor, editor.queue())
    with av.open(path) as file:
        assert file.streams.video[0].average_rate == 24
    assert beep(path) == pytest.approx(0.5, abs=0.03)


def test_an_interpolation_model_takes_the_place_of_the_flow(editor, interpolators):  # noqa: F811
    if not (folder := editor.server.base / "models" / interpolators.name).exists():
        shutil.copytree(interpolators, folder)
    editor.open_template("Upscale and interpolate", "RIFE")
    by_flow = result(editor)
    editor.do("add", "FrameInterpolationModelLoader", [0, 900])
    editor.do("set", "FrameInterpolationModelLoader", {"model_name": "rife.safetensors"})
    editor.do("wire", EXPORT, {"interp_model": "FrameInterpolationModelLoader"})
    by_model = result(editor)
    assert np.array_equal(by_model[0], by_flow[0]) and np.abs(by_model - by_flow).max() > 10


def test_longlive_2_runs_in_fp8(editor):
    editor.open_template("720p with LongLive 2", "Small card")
    exact = result(editor)
    editor.do("set", "RecapLoadCausalBackbone", {"weight_dtype": "fp8_e4m3fn"})
    assert 0 < np.abs(result(editor) - exact).mean() < 25
