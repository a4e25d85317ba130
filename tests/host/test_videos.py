"""What the host hands us as a VIDEO or an IMAGE, and what it does with ours."""

import numpy as np
import pytest
from PIL import Image

from recap_core.video.reader import VideoReader
from tests.host.server import NodeError, Server
from tests.host.test_directing_templates import latest_run, small
from tests.host.workflows import change, find
from tests.numbered_videos import beep, foreign, numbered, numbers
from tests.test_display import CARD, drawn, error, with_latin_title

pytestmark = pytest.mark.host


def frames_of(server, graph, link):
    graph = graph | {"frames": server.node("RecapVideoFrames", video=link, overlap=0)}
    return server.value(graph, ["frames", 0]).numpy() * 255


def saved(server, graph, link):
    return server.saved(server.run(graph | {"save": server.node("SaveVideo", video=link)}), "save")


def trim(server, link, start, duration):
    if not server.get("/object_info/Video%20Slice"):
        pytest.skip("this ComfyUI has no Trim Video")
    inputs = {"video": link, "start_time": start, "duration": duration, "strict_duration": False}
    return {"class_type": "Video Slice", "inputs": inputs}


def test_a_trimmed_video_gives_the_hosts_frames_without_loss_and_its_sound_in_time(server):
    noise = np.random.default_rng(0).integers(0, 255, (20, 32, 48, 3), np.uint8)
    whole = np.stack(list(foreign(server.file("input/noise.mp4"), noise, sound="aac")))
    graph = {"load": server.node("LoadVideo", file="noise.mp4"), "trim": trim(server, ["load", 0], 0.3, 0.5)}
    assert np.array_equal(frames_of(server, graph, ["trim", 0]).round(), whole[5:13])
    assert len(server.value(graph | {"parts": server.node("GetVideoComponents", video=["trim", 0])}, ["parts", 0])) == 8
    graph["smooth"] = server.node("RecapUpscaleInterpolate", video=["trim", 0], multiplier=2)
    assert beep(saved(server, graph, ["smooth", 0])) == pytest.approx(0.5 - 5 / 16, abs=0.01)


def test_our_file_lasts_as_long_as_a_video_trimmed_from_it(server, graph, tmp_path):
    graph |= {"trim": trim(server, ["sampler", 0], 0.5, 2), "again": trim(server, ["trim", 0], 0.5, 0.5)}
    graph["add"] = server.node("RecapAppendFrames", images=["parts", 0])
    graph["parts"] = server.node("GetVideoComponents", video=["again", 0])
    graph["last"] = trim(server, ["add", 0], 0.25, 0)
    for folder in ("models", "input"):
        (tmp_path / folder).symlink_to(server.base / folder)
    forgetful = Server(tmp_path, "--cache-none")
    try:
        assert VideoReader(saved(forgetful, graph, ["last", 0])).frame_count == 4
        forgetful.forget()
        assert not list(tmp_path.glob("temp/recap/*.mp4"))
    finally:
        forgetful.stop()


def test_a_title_that_is_not_utf8_and_an_animated_image_are_read(server):
    server.file("input/latin.mkv").write_bytes(with_latin_title().getvalue())
    first, second = Image.fromarray(drawn()), Image.fromarray(drawn(CARD[::-1]))
    first.save(server.file("input/moving.webp"), save_all=True, append_images=[second], duration=50, lossless=True)
    for name, cards in (("latin.mkv", [CARD]), ("moving.webp", [CARD, CARD[::-1]])):
        frames = frames_of(server, {"load": server.node("LoadVideo", file=name)}, ["load", 0])
        assert all(error(frame, card) <= 5 for frame, card in zip(frames, cards, strict=True))


def test_create_video_keeps_its_frames_and_sound(server):
    foreign(server.file("input/beep.mp4"), numbered(16), sound="aac", qp="0")
    graph = {
        "load": server.node("LoadVideo", file="beep.mp4"),
        "parts": server.node("GetVideoComponents", video=["load", 0]),
    }
    graph["made"] = server.node("CreateVideo", images=["parts", 0], audio=["parts", 1], fps=16)
    graph["smooth"] = server.node("RecapUpscaleInterpolate", video=["made", 0], multiplier=2)
    result = saved(server, graph, ["smooth", 0])
    assert numbers(VideoReader(result))[::2] == list(range(16)) and beep(result) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("cut_out", [True, False])
def test_the_pin_template_pins_only_the_subject_of_a_cut_out_or_a_painted_image(server, cut_out):
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 4), np.uint8)
    image[..., 3], image[16:, 16:32, 3] = (0, 255) if cut_out else (255, 0)
    Image.fromarray(image).save(server.file("input/example.png"))
    server.run(small(server, "Pin a character"))
    assert np.array_equal(latest_run(server).pins[0].tiles, image[16:, 16:32, :3].reshape(2, 16, 16, 3))


def test_a_pins_description_is_checked_like_any_prompt(server):
    Image.fromarray(drawn()).save(server.file("input/example.png"))
    graph = small(server, "Pin a character")
    graph["words"] = server.node("ProbeConditioning", name="prompt.1")
    graph["ranged"] = server.node("ConditioningSetTimestepRange", conditioning=["words", 0], start=0.5)
    with pytest.raises(NodeError, match="carries a timestep range"):
        server.run(change(graph, *find(graph, "RecapPinReference"), description=["ranged", 0]))
