"""The chaining nodes in a real ComfyUI, with stock nodes between them."""

import numpy as np
import pytest
from safetensors.torch import save_file

from recap_core.chain.images import to_pictures
from recap_core.video.reader import VideoReader
from tests.host.server import NodeError
from tests.host.workflows import as_graph, change, find, read_template, without_text_encoder
from tests.numbered_videos import foreign, numbered, numbers, ours, packets, small_upscaler

pytestmark = pytest.mark.host

UPSCALER = "RealESRGAN_x4plus.safetensors"


@pytest.fixture(scope="module")
def source(server):
    save_file(small_upscaler(), server.file(f"models/upscale_models/{UPSCALER}"))
    foreign(server.file("input/numbered.mp4"), numbered(20), sound="aac", qp="0")
    return {
        "load": server.node("LoadVideo", file="numbered.mp4"),
        "model": server.node("UpscaleModelLoader", model_name=UPSCALER),
    }


def save(server, graph, link):
    run = server.run(graph | {"save": server.node("SaveVideo", video=link)})
    return run, server.saved(run, "save")


def test_a_stock_node_fits_between_ranges_and_appends(server, source):
    graph, node = dict(source), server.node
    for n in range(3):
        start, video = ([f"range{n - 1}", 3], {"video": [f"add{n - 1}", 0]}) if n else (0, {})
        graph[f"range{n}"] = node("RecapVideoFrames", video=["load", 0], start=start, count=8, overlap=2)
        graph[f"big{n}"] = node("ImageScaleBy", image=[f"range{n}", 0], scale_by=2)
        links = {"fps": [f"range{n}", 1], "overlap": [f"range{n}", 2], "sound_from": ["load", 0]}
        graph[f"add{n}"] = node("RecapAppendFrames", images=[f"big{n}", 0], **links, **video)
    result = save(server, graph, ["add2", 0])[1]
    assert numbers(VideoReader(result)) == list(range(20)) and VideoReader(result).width == 96
    assert packets(result)[:16] == packets(save(server, graph, ["add1", 0])[1])
    assert packets(result, "audio") == packets(server.file("input/numbered.mp4"), "audio")


def test_a_saved_video_goes_on_in_a_later_queue(server, source):
    graph = source | {
        "range": server.node("RecapVideoFrames", video=["load", 0], count=10),
        "add": server.node("RecapAppendFrames", images=["range", 0]),
    }
    first = save(server, graph, ["add", 0])[1].replace(server.file("input/so_far.mp4"))
    graph = change(change(graph, "range", start=10), "add", video=["so_far", 0])
    result = save(server, graph | {"so_far": server.node("LoadVideo", file=first.name)}, ["add", 0])[1]
    assert packets(result)[:10] == packets(first) and numbers(VideoReader(result)) == list(range(20))


def test_upscaling_equals_the_stock_nodes_on_the_whole_batch(server, source, tmp_path):
    graph = source | {
        "frames": server.node("RecapVideoFrames", video=["load", 0], count=0),
        "stock": server.node("ImageUpscaleWithModel", upscale_model=["model", 0], image=["frames", 0]),
        "ours": server.node("RecapUpscaleInterpolate", video=["load", 0], upscale_model=["model", 0], multiplier=1),
    }
    run, result = save(server, graph, ["ours", 0])
    expected = ours(tmp_path / "v.mp4", to_pictures(server.value(graph, ["stock", 0])))
    assert np.array_equal(np.stack(list(VideoReader(result))), np.stack(list(expected)))
    assert {total for node, _, total in run.progress if node == "ours"} == {20} and run.previews
    assert packets(result, "audio") == packets(server.file("input/numbered.mp4"), "audio")


def test_a_video_from_create_video_is_read_like_a_file(server, source):
    graph = source | {
        "frames": server.node("RecapVideoFrames", video=["load", 0], count=5),
        "created": server.node("CreateVideo", images=["frames", 0], fps=12.0),
        "smooth": server.node("RecapUpscaleInterpolate", video=["created", 0]),
    }
    result = VideoReader(save(server, graph, ["smooth", 0])[1])
    assert result.fps == 24 and numbers(result)[::2] == list(range(5))


def test_create_videos_pictures_lose_no_more_than_in_our_own_files_and_its_sound_is_kept(server, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (16, 32, 48, 1), np.uint8).repeat(3, 3)
    foreign(server.file("input/grain.mp4"), noise, sound="aac", qp="0")
    graph = {
        "load": server.node("LoadVideo", file="grain.mp4"),
        "parts": server.node("GetVideoComponents", video=["load", 0]),
        "created": server.node("CreateVideo", images=["parts", 0], audio=["parts", 1], fps=16.0),
        "frames": server.node("RecapVideoFrames", video=["created", 0], count=0),
        "smooth": server.node("RecapUpscaleInterpolate", video=["created", 0]),
    }
    given = to_pictures(server.value(graph, ["parts", 0]))
    assert np.array_equal(to_pictures(server.value(graph, ["frames", 0])), list(ours(tmp_path / "v.mp4", given)))
    assert packets(save(server, graph, ["smooth", 0])[1], "audio")


def test_raft_interpolates(server, source):
    ours(server.file("input/short.mp4"), numbered(3))
    smooth = server.node("RecapUpscaleInterpolate", video=["load", 0], flow="raft", flow_iterations=1)
    result = save(server, change(source, "load", file="short.mp4") | {"smooth": smooth}, ["smooth", 0])[1]
    assert VideoReader(result).fps == 32 and numbers(VideoReader(result))[::2] == [0, 1, 2]


def test_cancel_stops_it_and_leaves_no_file(server, source):
    graph = source | {
        "slow": server.node("RecapUpscaleInterpolate", video=["load", 0], scale=8, multiplier=8, flow="dis"),
        "save": server.node("SaveVideo", video=["slow", 0]),
    }
    before = set((server.base / "temp").rglob("*.mp4"))
    run = server.run(graph, cancel_at=14)
    assert run.interrupted and set((server.base / "temp").rglob("*.mp4")) <= before


def test_an_image_that_cannot_fit_is_refused(server, source):
    foreign(server.file("input/still.mkv"), numbered(2, 1024, 1024), fps=16, stamps=[0, 10**6])
    graph = change(source, "load", file="still.mkv") | {
        "frames": server.node("RecapVideoFrames", video=["load", 0], count=0)
    }
    with pytest.raises(NodeError, match=r"of 1024x1024 take [\d,.]+ GB .* Upscale and Interpolate Video"):
        server.value(graph, ["frames", 0])


def test_the_template_saves_a_larger_smoother_video(server, source):
    graph = without_text_encoder(server, as_graph(server, read_template("Upscale and interpolate")))
    (sampler,), (smooth,) = find(graph, "RecapAutoregressiveSampler"), find(graph, "RecapUpscaleInterpolate")
    (saver,) = (key for key in find(graph, "SaveVideo") if graph[key]["inputs"]["video"][0] == smooth)
    run = server.run(change(graph, sampler, seconds=0.5, width=96, height=64))
    result = VideoReader(server.saved(run, saver))
    assert (result.frame_count, result.width, result.height, result.fps) == (15, 192, 128, 32)
