"""Export Video and the chaining nodes in a real ComfyUI, with stock nodes between them."""

import json
import subprocess
import sys

import av
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from recap_core.chain.images import to_frames
from recap_core.video.reader import VideoReader
from recap_core.video.stills import read_image
from tests.host.server import HOST, NodeError
from tests.host.workflows import change
from tests.numbered_videos import beep, foreign, numbered, numbers, ours, packets, small_upscaler
from tests.test_rates import scene

pytestmark = pytest.mark.host

EXPORT = "RecapUpscaleInterpolate"
NEAR_32 = pytest.approx(32, rel=1e-4)  # Save Video in ComfyUI 0.12.1 rounds times to a clock of its own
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
        links = {"fps": [f"range{n}", 1], "overlap": [f"range{n}", 2]}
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
        "ours": server.node(EXPORT, video=["load", 0], upscale_model=["model", 0], multiplier=1),
    }
    run, result = save(server, graph, ["ours", 0])
    expected = ours(tmp_path / "v.mp4", to_frames(server.value(graph, ["stock", 0])))
    assert np.array_equal(np.stack(list(VideoReader(result))), np.stack(list(expected)))
    assert {total for node, _, total in run.progress if node == "ours"} == {20}
    assert packets(result, "audio") == packets(server.file("input/numbered.mp4"), "audio")


def test_a_video_from_create_video_is_read_like_a_file(server, source):
    graph = source | {
        "frames": server.node("RecapVideoFrames", video=["load", 0], count=5),
        "created": server.node("CreateVideo", images=["frames", 0], fps=12.0),
        "smooth": server.node(EXPORT, video=["created", 0], multiplier=2),
    }
    result = VideoReader(save(server, graph, ["smooth", 0])[1])
    assert result.fps == 24 and numbers(result)[::2] == list(range(5))


def test_create_videos_frames_lose_no_more_than_in_our_own_files_and_its_sound_is_kept(server, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (16, 32, 48, 1), np.uint8).repeat(3, 3)
    foreign(server.file("input/grain.mp4"), noise, sound="aac", qp="0")
    graph = {
        "load": server.node("LoadVideo", file="grain.mp4"),
        "parts": server.node("GetVideoComponents", video=["load", 0]),
        "created": server.node("CreateVideo", images=["parts", 0], audio=["parts", 1], fps=16.0),
        "frames": server.node("RecapVideoFrames", video=["created", 0], count=0),
        "smooth": server.node(EXPORT, video=["created", 0]),
    }
    given = to_frames(server.value(graph, ["parts", 0]))
    assert np.array_equal(to_frames(server.value(graph, ["frames", 0])), list(ours(tmp_path / "v.mp4", given)))
    assert packets(save(server, graph, ["smooth", 0])[1], "audio")


def test_raft_interpolates(server, source):
    ours(server.file("input/short.mp4"), numbered(3))
    smooth = server.node(EXPORT, video=["load", 0], multiplier=2, flow="raft", flow_iterations=1)
    result = save(server, change(source, "load", file="short.mp4") | {"smooth": smooth}, ["smooth", 0])[1]
    assert VideoReader(result).fps == NEAR_32 and numbers(VideoReader(result))[::2] == [0, 1, 2]


def test_cancel_stops_it_and_leaves_no_file(server, source):
    graph = source | {
        "slow": server.node(EXPORT, video=["load", 0], scale=8, multiplier=8, flow="dis"),
        "save": server.node("SaveVideo", video=["slow", 0]),
    }
    before = set((server.base / "temp").rglob("*.mp4"))
    run = server.run(graph, cancel_at=1)
    assert run.interrupted and set((server.base / "temp").rglob("*.mp4")) <= before


def test_an_image_that_cannot_fit_is_refused(server, source):
    foreign(server.file("input/still.mkv"), numbered(2, 1024, 1024), fps=16, stamps=[0, 10**6])
    graph = change(source, "load", file="still.mkv") | {
        "frames": server.node("RecapVideoFrames", video=["load", 0], count=0)
    }
    with pytest.raises(NodeError, match=r"of 1024x1024 take [\d,.]+ GB"):
        server.value(graph, ["frames", 0])


def between(server, source, kind, frames=(), append=(), **inputs):
    """Video Frames, a node, and Append, with nothing but the images connected."""
    return source | {
        "frames": server.node("RecapVideoFrames", video=["load", 0], **dict(frames)),
        "node": server.node(kind, **inputs),
        "add": server.node("RecapAppendFrames", images=["node", 0], **dict(append)),
    }


def test_at_their_defaults_the_whole_video_goes_through_with_its_rate_and_sound(server, source):
    foreign(server.file("input/long.mp4"), np.tile(numbered(40), (5, 1, 1, 1)), fps=32, sound="aac", qp="0")
    graph = change(source, "load", file="long.mp4")
    graph = between(server, graph, "ImageScaleBy", image=["frames", 0], scale_by=2)
    run, path = save(server, graph, ["add", 0])
    result = VideoReader(path)
    assert (result.width, result.fps) == (96, NEAR_32) and numbers(result) == 5 * list(range(40))
    assert packets(path, "audio") == packets(server.file("input/long.mp4"), "audio")
    assert [done for node, done, _ in run.progress if node == "add"][-1] == 200
    assert "add" in save(server, graph, ["add", 0])[0].cached
    assert VideoReader(save(server, change(graph, "node", scale_by=3), ["add", 0])[1]).width == 144


def test_a_model_is_loaded_once_and_pieces_equal_the_whole_batch(server, source):
    graph = between(server, source, "ImageUpscaleWithModel", upscale_model=["model", 0], image=["frames", 0])
    whole = save(server, change(graph, "frames", piece=0), ["add", 0])[1]
    run, pieces = save(server, change(graph, "frames", piece=7, overlap=2), ["add", 0])
    assert "model" in run.cached and packets(pieces) == packets(whole)


def test_a_part_of_a_video_brings_that_parts_sound(server, source):
    graph = between(server, source, "ImageScaleBy", {"start": 6, "count": 11, "piece": 4}, image=["frames", 0])
    path = save(server, graph, ["add", 0])[1]
    assert numbers(VideoReader(path)) == list(range(6, 17)) and beep(path) == pytest.approx(0.125, abs=0.005)


def test_two_videos_go_in_step(server, source):
    graph = between(server, source, "ImageStitch", {"piece": 6}, image1=["frames", 0], image2=["other", 0])
    graph["other"] = server.node("RecapVideoFrames", video=["load", 0], start=2, piece=6)
    with pytest.raises(NodeError, match="different lengths"):
        save(server, graph, ["add", 0])
    assert numbers(VideoReader(save(server, change(graph, "frames", count=18), ["add", 0])[1])) == list(range(1, 19))


def test_a_failure_names_its_node_and_keeps_the_finished_pieces(server, source):
    graph = between(server, source, "ProbeFailsAt", {"piece": 8}, images=["frames", 0], at=["frames", 3], limit=16)
    with pytest.raises(NodeError, match=r"ProbeFailsAt \(node node\) failed on a piece: too far"):
        save(server, graph, ["add", 0])
    kept = server.file("output/video/pieces.partial.mp4").replace(server.file("input/kept.mp4"))
    assert numbers(VideoReader(kept)) == list(range(16))
    graph = change(change(change(graph, "frames", start=16), "node", limit=99), "add", video=["kept", 0])
    path = save(server, graph | {"kept": server.node("LoadVideo", file=kept.name)}, ["add", 0])[1]
    assert numbers(VideoReader(path)) == list(range(20)) and packets(path)[:16] == packets(kept)
    assert packets(path, "audio") == packets(server.file("input/numbered.mp4"), "audio")


def test_a_piece_is_let_go_before_the_next(server, source):
    graph = between(server, source, "ProbeCountsAlive", {"piece": 2}, images=["frames", 0])
    assert numbers(VideoReader(save(server, graph, ["add", 0])[1])) == [0] * 20


@pytest.mark.parametrize(("kind", "name"), [("h264", "_.mp4"), ("prores", "_.mov"), ("png", "_")])
def test_export_saves_with_music_and_the_workflow(server, source, kind, name):
    ours(server.file(f"input/{kind}.mp4"), numbered(16))
    graph = change(source, "load", file=f"{kind}.mp4") | {
        "music": server.node("LoadAudio", audio="numbered.mp4"),
        "export": server.node(
            EXPORT, video=["load", 0], audio=["music", 0], multiplier=1.5, format=kind, filename_prefix=f"a/{kind}"
        ),
    }
    shown = server.run(graph).outputs["export"]
    (entry,) = shown.get("files", shown["images"])
    assert entry == {"filename": f"{kind}_00001{name}", "subfolder": "a", "type": "output"}
    path = server.base / "output/a" / entry["filename"]
    assert beep(path / "sound.wav" if kind == "png" else path) == pytest.approx(0.5, abs=0.03)
    if kind == "png":
        assert len(list(path.glob("*.png"))) == 24
        return
    with av.open(path) as container:
        assert json.loads(container.metadata["prompt"])["export"]["inputs"]["format"] == kind
        assert (container.streams.video[0].average_rate, container.streams.video[0].frames) == (24, 24)


SEEDED_INTERPOLATOR = """
import sys, torch, safetensors.torch
import comfy.cli_args
comfy.cli_args.args.cpu = True
from comfy_extras.frame_interpolation_models import film_net, ifnet
torch.manual_seed(0)
for model, path in zip((ifnet.IFNet(), film_net.FILMNet()), sys.argv[1:]):
    weights = {key: torch.randn(value.shape) / value[0].numel() ** 0.5 for key, value in model.state_dict().items()}
    safetensors.torch.save_file({key: value / (20 if value.ndim == 1 else 1.5) for key, value in weights.items()}, path)
"""


@pytest.fixture(scope="module")
def interpolators(server):
    if "FrameInterpolate" not in server.get("/object_info/FrameInterpolate"):
        pytest.skip("this ComfyUI has no interpolation models")
    paths = [server.file(f"models/frame_interpolation/{name}.safetensors") for name in ("rife", "film")]
    subprocess.run([sys.executable, "-c", SEEDED_INTERPOLATOR, *paths], cwd=HOST, check=True)
    return paths[0].parent


@pytest.mark.usefixtures("interpolators")
@pytest.mark.parametrize("name", ["rife", "film"])
def test_models_interpolate_at_24_fps_as_the_hosts_own_node_does_at_48(server, source, name):
    ours(server.file(f"input/{name}.mp4"), to_frames(torch.stack([scene(time / 3)[:64, :72] for time in range(3)])))
    graph = between(
        server,
        change(source, "load", file=f"{name}.mp4"),
        "FrameInterpolate",
        {"piece": 2},
        interp_model=["interp", 0],
        images=["frames", 0],
        multiplier=3,
    )
    graph["interp"] = server.node("FrameInterpolationModelLoader", model_name=f"{name}.safetensors")
    expected = to_frames(server.value(graph, ["node", 0])).astype(int)
    settings = {"interp_model": ["interp", 0], "fps": 24, "format": "png", "filename_prefix": name}
    server.run(graph | {"export": server.node(EXPORT, video=["load", 0], **settings)})
    made = np.stack([read_image(path)[..., :3] for path in sorted(server.base.glob(f"output/{name}_*/*.png"))])
    assert np.abs(made - expected[::2]).max() <= 1 < np.abs(expected[1] - expected[2]).max()
    if name == "rife":
        result = VideoReader(save(server, graph, ["add", 0])[1])
        assert (result.fps, result.frame_count) == (48, 7)


def test_a_multiplier_from_an_int_makes_a_smoother_video_for_save_video(server, source):
    graph = source | {
        "two": server.node("PrimitiveInt", value=2),
        "smooth": server.node(EXPORT, video=["load", 0], upscale_model=["model", 0], multiplier=["two", 0]),
    }
    result = VideoReader(save(server, graph, ["smooth", 0])[1])
    assert (result.frame_count, result.width, result.height, result.fps) == (40, 96, 64, NEAR_32)


def test_a_run_is_exported_from_its_latents(server, graph):
    graph = change(graph, "sampler", seconds=1)
    slot = server.get("/object_info/RecapAutoregressiveSampler")["RecapAutoregressiveSampler"]["output"].index(
        "RECAP_RUN"
    )
    graph["export"] = server.node(EXPORT, run=["sampler", slot], vae=["vae", 0], format="png", filename_prefix="master")
    graph["decoded"] = server.node("VAEDecode", samples=["sampler", 1], vae=["vae", 0])
    expected = to_frames(server.value(graph, ["decoded", 0]))[:16].astype(int)
    made = np.stack([read_image(path)[..., :3] for path in sorted(server.base.glob("output/master_*/*.png"))])
    assert np.abs(made - expected).max() <= 1
