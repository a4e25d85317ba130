"""Export: its formats, frame rates and sound."""

import subprocess
import sys
import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from recap_core.chain import upscale
from recap_core.chain.export import export
from recap_core.chain.models import enhanced
from recap_core.chain.sound import Sound
from recap_core.chain.source import Result, Source
from recap_core.chain.splice import add_sound
from recap_core.chain.upscale import Upscaler, load_upscaler
from recap_core.cli import main
from recap_core.errors import RecapError
from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter
from tests.numbered_videos import beep, foreign, numbered, numbers, ours, packets, small_upscaler
from tests.test_rates import blend

TAGS = {"workflow": '{"title": "猫 = #1;\\n"}', "prompt": "{}"}


def tags(path):
    with av.open(path) as container:
        return {key: container.metadata.get(key) for key in TAGS}


def test_a_partial_and_a_finished_video_hold_the_workflow(tmp_path):
    with VideoWriter(tmp_path / "whole.mp4", 48, 32, metadata=TAGS) as writer:
        writer.write(numbered(3))
    with pytest.raises(KeyboardInterrupt), VideoWriter(tmp_path / "cut.mp4", 48, 32, metadata=TAGS) as writer:
        writer.write(numbered(3))
        raise KeyboardInterrupt
    assert tags(tmp_path / "whole.mp4") == tags(writer.partial) == TAGS


def write(video, path, kind="h264", fps=None, scale=1, upscaler=None, **choices):
    source = Source.of_video(video)
    result = Result.of(source, fps, scale)
    export(enhanced(source, result, upscaler, blend), path, result, kind, **{"sound": Sound.of_video(video)} | choices)
    return path


def lengths(path):
    with av.open(path) as container:
        assert container.streams.video[0].start_time == 0
        return [float(stream.duration * stream.time_base) for stream in container.streams]


def tone(seconds, rate=22_050, channels=1):
    """Silent but for a beep from 0.5 s to 0.75 s."""
    time = torch.arange(round(seconds * rate)) / rate
    return ((2 * torch.pi * 440 * time).sin() * ((time - 0.625).abs() < 0.125) / 2).expand(channels, -1)


def levels(frame):
    """Luma of a 10-bit frame, without any conversion."""
    return np.frombuffer(frame.planes[0], np.uint16).reshape(frame.height, -1)[:, : frame.width]


@pytest.mark.parametrize(
    ("kind", "name", "pixels"), [("h265", "v.mp4", "yuv420p10le"), ("prores", "v.mov", "yuv422p10le")]
)
def test_masters_hold_ten_bits_of_bt709(tmp_path, kind, name, pixels):
    colours = torch.tensor([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [0, 0, 0]])[:, None, None]
    ramp = torch.linspace(0.5, 0.5 + 32 / 876, 64)[:, None]
    frames = []
    for part in (*colours, ramp):  # a file each, since x265 loses a few levels where it predicts one from another
        source = Source(64, 64, Fraction(24), 1, lambda part=part: [part.expand(64, 64, 3).numpy()])
        export(source, tmp_path / name, Result.of(source), kind, metadata=TAGS, overwrite=True)
        with av.open(tmp_path / name) as container:
            codec, (frame,) = container.streams.video[0].codec_context, container.decode(video=0)
            assert (codec.colorspace, codec.color_primaries, codec.color_trc, frame.color_range) == (1, 1, 1, 1)
        frames.append(frame)
    coded = [[np.frombuffer(plane, np.uint16)[0] for plane in frame.planes] for frame in frames[:5]]
    standard = [[250, 409, 960], [691, 167, 105], [127, 960, 471], [940, 512, 512], [64, 512, 512]]
    assert frames[0].format.name == pixels and np.abs(np.array(coded, int) - standard).max() <= 1
    assert len(np.unique(levels(frames[5]))) > 24  # 8 bits have 9 levels here
    assert tags(tmp_path / name) == TAGS


def test_a_master_keeps_its_ten_bits_in_another_format(tmp_path):
    ramp = np.linspace(0.5, 0.5 + 32 / 876, 64, dtype=np.float32)[:, None] + np.zeros((64, 64, 3), np.float32)
    source = Source(64, 64, Fraction(24), 8, lambda: [ramp] * 8)
    export(source, tmp_path / "master.mov", Result.of(source), "prores")
    with av.open(write(VideoReader(tmp_path / "master.mov"), tmp_path / "v.mp4", "h265")) as container:
        keys = [packet.is_keyframe for packet in container.demux(video=0) if packet.size]
        container.seek(0)
        assert np.abs(levels(next(container.decode(video=0))) - (64 + 876 * ramp[..., 0])).max() < 1.5
    assert keys == [True] + [False] * 7  # although every frame of ProRes is a key frame


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("kind", ["h264", "h265", "prores"])
def test_the_shortest_videos_are_written_whole(tmp_path, kind, count):
    frames = numbered(count, 64, 64)
    path = write(ours(tmp_path / "v.mp4", frames), tmp_path / "short", kind)
    with av.open(path) as container:
        assert [frame.time for frame in container.decode(video=0)] == [number / 16 for number in range(count)]


def test_pngs_are_exact_and_come_with_the_workflow_and_the_sound(tmp_path):
    video = foreign(tmp_path / "v.mp4", numbered(16), sound="aac")
    folder = write(video, tmp_path / "frames", "png", metadata=TAGS)
    assert sorted(path.name for path in folder.iterdir()) == [*(f"{n:06}.png" for n in range(1, 17)), "sound.wav"]
    for path, frame in zip(sorted(folder.glob("*.png")), video, strict=True):
        with Image.open(path) as image:
            assert np.array_equal(image, frame) and image.text == TAGS and "srgb" in image.info
    assert beep(folder / "sound.wav") == pytest.approx(0.5, abs=0.005)
    with pytest.raises(RecapError, match="exists"):
        write(video, folder, "png", overwrite=True)


@pytest.mark.parametrize(("count", "fps", "made"), [(1, 24, 2), (2, 32, 4), (16, 24, 24), (16, 25, 25), (16, 12, 12)])
def test_another_rate_and_size_keep_the_length(tmp_path, count, fps, made):
    doubler = Upscaler(lambda images: images.repeat_interleave(2, 1).repeat_interleave(2, 2), 2)
    video = ours(tmp_path / "v.mp4", numbered(count))
    result = VideoReader(write(video, tmp_path / "out.mov", "prores", fps, 1.5, upscaler=doubler))
    assert (result.width, result.height, result.fps) == (72, 48, fps)
    moments = [min(number * 16 / fps, count - 1) for number in range(made)]
    assert [number / 100 for number in numbers(result, 100)] == pytest.approx(moments, abs=0.25)


@pytest.mark.parametrize(
    ("name", "sound", "start", "kind"),
    [
        ("v.mp4", "aac", 0, "h264"),
        ("v.mov", "pcm_s16le", 0, "h264"),
        ("v.mkv", "aac", 2, "h264"),
        ("v.mkv", "aac", 2, "prores"),
    ],
)
def test_a_videos_own_sound_stays_in_step(tmp_path, name, sound, start, kind):
    path = write(foreign(tmp_path / name, numbered(16), sound=sound, start=start), tmp_path / "out", kind, 24)
    assert beep(path) == pytest.approx(0.5, abs=0.005) and lengths(path) == pytest.approx([1, 1], abs=0.002)


@pytest.mark.parametrize(("seconds", "channels", "kind"), [(0.8, 1, "h264"), (5, 2, "h264"), (0.8, 6, "prores")])
def test_music_is_cut_or_padded(tmp_path, seconds, channels, kind):
    music = Sound.of_audio(tone(seconds, channels=channels), 22_050)
    path = write(ours(tmp_path / "v.mp4", numbered(24)), tmp_path / "out", kind, sound=music)
    assert beep(path) == pytest.approx(0.5, abs=0.005) and lengths(path) == pytest.approx([1.5, 1.5], abs=0.002)


@pytest.mark.parametrize("codec", ["aac", "pcm_s16le"])
def test_sound_can_begin_midway(tmp_path, codec):
    sound = Sound.of_video(foreign(tmp_path / "v.mov", numbered(32), sound=codec), Fraction(3, 8))
    path = write(ours(tmp_path / "v.mp4", numbered(8)), tmp_path / "out.mp4", sound=sound)
    assert beep(path) == pytest.approx(0.125, abs=0.005) and lengths(path) == pytest.approx([0.5, 0.5], abs=0.002)


def test_h264_is_copied_only_if_its_colours_are_ours(tmp_path):
    bt709 = {"x264-params": "colorprim=bt709:transfer=bt709:colormatrix=bt709:bframes=3:b-adapt=0"}
    for name, options, copied in (("a.mp4", bt709, True), ("b.mp4", {}, False)):
        path = write(foreign(tmp_path / name, numbered(16), sound="aac", **options), tmp_path / f"new {name}")
        assert (packets(path) == packets(tmp_path / name)) == copied
        assert numbers(VideoReader(path)) == list(range(16)) and lengths(path) == pytest.approx([1, 1], abs=0.002)


def test_a_finished_video_takes_a_sources_sound_and_keeps_its_frames_and_tags(tmp_path):
    with VideoWriter(path := tmp_path / "v.mp4", 48, 32, metadata=TAGS) as writer:
        writer.write(numbered(14))
    before = packets(path)
    add_sound(path, foreign(tmp_path / "source.mp4", numbered(32), sound="aac"))
    assert packets(path) == before and tags(path) == TAGS and len(list(tmp_path.iterdir())) == 2
    assert beep(path) == pytest.approx(0.5, abs=0.005) and lengths(path) == pytest.approx([0.875, 0.875], abs=0.002)


@pytest.mark.parametrize("kind", ["h264", "prores", "png"])
def test_a_cancelled_export_leaves_nothing(tmp_path, kind):
    def cancel(done):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(foreign(tmp_path / "v.mp4", numbered(4), sound="aac"), tmp_path / "out", kind, on_frames=cancel)
    assert list(tmp_path.iterdir()) == [tmp_path / "v.mp4"]


def test_nan_from_an_upscaler_is_not_saved_as_black(tmp_path):
    video = ours(tmp_path / "v.mp4", numbered(4))
    with pytest.raises(RecapError, match="holds NaN"):
        write(video, tmp_path / "out.mp4", upscaler=Upscaler(lambda images: images * torch.nan, 1))
    assert list(tmp_path.iterdir()) == [tmp_path / "v.mp4"]


def test_a_plain_resize_is_pillows_bicubic(tmp_path):
    video = ours(tmp_path / "v.mp4", np.random.default_rng(0).integers(0, 255, (1, 32, 48, 3), np.uint8))
    expected = Image.fromarray(next(iter(video))).resize((72, 48), Image.Resampling.BICUBIC)
    with Image.open(write(video, tmp_path / "out", "png", scale=1.5) / "000001.png") as made:
        assert np.abs(np.array(made, int) - expected).max() <= 2


def test_tiles_leave_no_trace(tmp_path, monkeypatch):
    save_file(small_upscaler(), tmp_path / "up.safetensors")
    upscaler, images = load_upscaler(tmp_path / "up.safetensors", torch.device("cpu")), torch.rand(2, 70, 170, 3)
    whole = upscaler.run(images)
    monkeypatch.setattr(upscale, "TILE", 96)
    assert whole.shape == (2, 140, 340, 3) and torch.allclose(upscaler.run(images), whole, atol=1e-5)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with VideoWriter(tmp_path / "v.mp4", 48, 32, metadata=TAGS) as writer:
        writer.write(numbered(16))
    with wave.open("music.wav", "wb") as file:
        file.setparams((1, 2, 22_050, 0, "NONE", ""))
        file.writeframes((tone(3) * 32767).short().numpy().tobytes())
    (tmp_path / "notes.txt").write_text("hello")
    return tmp_path


def test_the_command(folder):
    torch.save({"params_ema": small_upscaler()}, folder / "up.pth")  # as Real-ESRGAN is published
    words = "export v.mp4 --fps 24 --audio music.wav --upscale-model up.pth --format h265 --output take.2"
    assert main(words.split()) == 0
    result = VideoReader(path := folder / "take.2.mp4")
    assert (result.width, result.fps, result.frame_count) == (96, 24, 24) and tags(path) == TAGS
    assert beep(path) == pytest.approx(0.5, abs=0.005) and lengths(path) == pytest.approx([1, 1], abs=0.002)


def test_the_command_reports_the_size_that_it_wrote(folder, capsys):
    words = "export v.mp4 --scale 0.9 --fps 160000000001/10000000000 --output out.mp4"
    assert main(words.split()) == 0 and "44x30 at 16 fps" in capsys.readouterr().out
    assert (VideoReader(folder / "out.mp4").width, VideoReader(folder / "out.mp4").height) == (44, 30)


def test_the_command_imports_torch_only_for_a_model(folder):
    jobs = ["--audio music.wav --output a", "--scale 2 --output b.mov", "--fps 16 --format png --output c"]
    script = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from recap_core.cli import main
print([main(["export", "v.mp4", *job.split()]) for job in {jobs}], "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("[0, 0, 0] False\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--fps 0", "frame rate must be between"),
        ("--fps nan", "frame rate must be between"),
        ("--fps 1/0", "invalid rate"),
        ("--dtype half", "invalid choice"),
        ("--scale 0", "would be 0x0"),
        ("--scale 1000", "48000x32000"),
        ("--audio none.wav", "no file at none.wav"),
        ("--audio notes.txt", "sound of notes.txt cannot be read"),
        ("--audio v.mp4", "no sound track"),
        ("--upscale-model notes.txt", "notes.txt cannot be read"),
        ("--format h265", "sides of 64 or more"),
        ("--format prores", "must end in .mov"),
        ("--output v.mp4 --overwrite", "is an input"),
        ("--format png --output . --overwrite", "new folder"),
    ],
)
def test_the_command_refuses(folder, capsys, words, message):
    before = set(folder.iterdir())
    assert main(["export", "v.mp4", "--output", "out.mp4", *words.split()]) == 2
    assert message in capsys.readouterr().err and set(folder.iterdir()) == before


def test_a_run_is_decoded_afresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["--backbone=mini", "--flow=dis", "--seconds=1.25", "--prompt=night, empty", "--save-run=a.run"]
    assert main(["generate", *words, "--output=a.mp4"]) == 0
    assert main(["export", "a.run", "--output=a.mov"]) == 0
    master, video = (np.stack(list(VideoReader(tmp_path / name))).astype(int) for name in ("a.mov", "a.mp4"))
    assert len(master) == 20 and np.abs(master - video).mean() < 2
