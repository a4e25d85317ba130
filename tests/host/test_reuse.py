"""In a real ComfyUI: only what changed is made, and nothing that was finished is lost."""

import json
import os
import threading
import time
from urllib.request import urlopen

import av
import psutil
import pytest
import torch
from safetensors.torch import save_file

from recap_core.files.blocks import block_path
from recap_core.runs import HEAD, Run
from recap_core.video.reader import VideoReader
from tests import golden_cases as golden
from tests import small_models
from tests.host.server import NodeError
from tests.host.workflows import change

pytestmark = pytest.mark.host


@pytest.fixture
def film(server, graph):
    """Three blocks and two shots."""
    graph = change(graph, "sampler", positive=["timeline", 0], seconds=33 / 16, width=32, height=32)
    timeline = server.node("RecapTimeline", clip=["clip", 0], timeline="prompt.0\n1.3s cut: prompt.1")
    return graph | {"clip": server.node("ProbeClip"), "timeline": timeline}


def made(server, graph):
    """The sampler's video, and what it said."""
    run = server.run(graph)
    return server.saved(run, "sampler"), run.outputs["sampler"]["recap_text"][0]


def packets(path):
    with av.open(str(path)) as file:
        return [bytes(packet) for packet in file.demux(video=0) if packet.size]


def runs(server, seed):
    return sorted((server.base / "output/runs/auto").glob(f"*_seed{seed}*.run"), key=os.path.getmtime)


def test_an_edit_and_a_longer_length_reuse_the_beginning_and_give_a_fresh_runs_video(server, film):
    film = change(film, "sampler", seed=100)
    assert "Reused" not in made(server, film)[1]
    server.forget()  # as after a restart
    film = change(film, "timeline", timeline="prompt.0\n1.3s cut: seed 5: prompt.0")
    assert "Reused 1.3 s of 2.1 s" in made(server, film)[1]
    film = change(film, "sampler", seconds=45 / 16)
    video, said = made(server, film)
    assert "Reused 2.1 s of 2.8 s" in said
    for run in runs(server, 100):
        (run / HEAD).unlink()
    fresh, said = made(server, film)  # the host has it cached, but its run has gone
    assert "Reused" not in said and packets(fresh) == packets(video)


def test_another_model_of_any_kind_misses(server, film):
    film = change(film, "sampler", seed=101, seconds=0.5)
    faint = {"diffusion_model.blocks.1.ffn.2.diff": 1e-12 * golden.draw("faint", 256, 512)}
    save_file(faint, server.file("models/loras/faint.safetensors"))
    vae = small_models.vae_weights()
    save_file(
        vae | {"decoder.head.2.bias": vae["decoder.head.2.bias"] + 1e-3}, server.file("models/vae/other.safetensors")
    )
    film["lora"] = server.node("LoraLoaderModelOnly", model=["bank", 0], lora_name="faint.safetensors")
    with_lora = change(film, "sampler", model=["lora", 0])
    others = [
        film,
        with_lora,
        change(with_lora, "lora", strength_model=0.5),
        change(film, "vae", vae_name="other.safetensors"),
    ]
    others += [change(film, "bank", entry_boost=True), change(film, "loader", weight_dtype="fp8_e4m3fn")]
    assert ["Reused" in made(server, graph)[1] for graph in others] == [False] * len(others)
    server.forget()
    assert ["Reused" in made(server, others[number])[1] for number in (1, 0, 5)] == [True] * 3


def test_a_cancel_among_several_seeds_leaves_the_finished_videos_with_their_settings(server, film):
    graph = change(film, "sampler", seed=["seeds", 0]) | {"seeds": server.node("RecapSeeds", seeds="7001-7999")}
    graph["visualizer"] = server.node("RecapBankVisualizer", video=["sampler", 0], trace=["sampler", 2])

    def videos():
        return sorted((server.base / "output/recap").glob("*_seed7???.mp4"))

    def cancel():
        while len(videos()) < 3:
            time.sleep(0.02)
        server.post("/interrupt", {})

    threading.Thread(target=cancel, daemon=True).start()
    assert server.run(graph).interrupted
    for seed, path in enumerate(videos()[:3], 7001):
        with av.open(str(path)) as file:
            settings, workflow = json.loads(file.metadata["recap"]), json.loads(file.metadata["prompt"])
        assert path.stem.endswith(f"seed{seed}") and VideoReader(path).frame_count == 33 and "sampler" in workflow
        assert (settings["seed"], settings["prompt"]) == (seed, "0:00 prompt.0\n0:01.30 cut: prompt.1")


def test_after_a_cancel_run_goes_on_and_load_run_finishes_it_by_its_own_plan(server, film):
    film = change(film, "sampler", seed=102, seconds=600)
    assert server.run(film, cancel_at=3).interrupted
    (folder,) = runs(server, 102)
    run, (partial,) = Run.load(folder), (server.base / "output/recap").glob("*_seed102.partial.mp4")
    assert VideoReader(partial).frame_count == 4 * run.latent_frames - 3 >= 33
    assert f"s of 600.0 s are safe in {folder}" in server.log.read_text()

    film = change(film, "sampler", seconds=run.seconds + 1.5)
    whole, said = made(server, film)
    assert f"Reused {run.seconds:.1f} s" in said
    Run.load(runs(server, 102)[-1]).until(0.5).save(server.base / "output/runs/stopped.run")
    other = change(change(film, "timeline", timeline="prompt.1"), "sampler", seed=1, seconds=1, start=["load", 1])
    other["image"] = server.node("EmptyImage", width=32, height=32, color=0xC08040)
    other = change(other, "sampler", pins=["pin", 0]) | {"pin": server.node("RecapPinReference", image=["image", 0])}
    done = server.run(other | {"load": server.node("RecapLoadRun", name="stopped.run")})
    assert packets(server.saved(done, "sampler")) == packets(whole)
    with urlopen(f"{server.url}/recap/run?name=stopped.run") as shown:
        assert shown.read().endswith(b"seed 102\n0:00 prompt.0\n0:01.31 cut: prompt.1")


def test_finish_here_passes_the_short_video_on_and_run_makes_the_rest(server, film):
    film = change(film, "sampler", seed=103, seconds=600)

    def press():
        while not server.post("/recap/finish/sampler", {})["finishing"]:
            time.sleep(0.02)

    lengths = []
    for _ in range(2):
        threading.Thread(target=press, daemon=True).start()
        done = server.run(film | {"save": server.node("SaveVideo", video=["sampler", 0])})
        assert "Finished early" in done.outputs["sampler"]["recap_text"][0] and "sampler" not in done.cached
        lengths.append(VideoReader(server.saved(done, "save")).frame_count)
    assert all(length % 12 == 9 and length < 600 for length in lengths)


def test_pruning_spares_a_run_that_a_queued_job_needs(server, film):
    film = change(film, "sampler", seconds=0.5)
    for seed in (104, 105):
        made(server, change(film, "sampler", seed=seed))
    (needed,), (spare,) = runs(server, 104), runs(server, 105)
    server.forget()
    with (spare / "ballast").open("wb") as file:
        file.truncate(11 * 10**9)  # a sparse file, which takes the store over its limit
    later = change(film, "sampler", start=["load", 1]) | {
        "load": server.node("RecapLoadRun", name=f"auto/{needed.name}")
    }
    server.post("/prompt", {"prompt": {"wait": server.node("ProbeWait", name="go")}})
    server.post("/prompt", {"prompt": change(film, "sampler", seed=106)})
    threading.Timer(1, server.file("input/go").touch).start()
    assert "Finishing" in made(server, later)[1]
    assert needed.exists() and not spare.exists() and f"Deleted the run {spare.name}" in server.log.read_text()
    assert any((server.base / "output/recap").glob("*_seed105.mp4"))


def test_pruning_spares_the_run_that_is_about_to_be_reused(server, film):
    film = change(film, "sampler", seed=109, seconds=0.5)
    made(server, film)
    server.forget()
    with (runs(server, 109)[0] / "ballast").open("wb") as file:
        file.truncate(11 * 10**9)
    assert "Reused 0.6 s" in made(server, change(film, "sampler", seconds=1))[1]


def test_a_long_video_peaks_near_the_size_of_its_latents(server, graph):
    """Its second block's file stands in for all later ones, so that ten minutes need no sampling."""
    graph = change(graph, "sampler", seed=107, seconds=600, width=256, height=256)
    assert server.run(graph, cancel_at=2).interrupted
    (folder,) = runs(server, 107)
    run = Run.load(folder)
    for index in range(run.blocks, run.video.blocks):
        os.link(block_path(folder, 1), block_path(folder, index))
    process, done = psutil.Process(server.process.pid), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    video, said = made(server, graph)
    done.set()
    assert "Reused 600.0 s" in said and VideoReader(video).frame_count == 600 * 16
    peak = (max(sizes) - sizes[0]) / (run.video.blocks * run.kept[0].read().latents.nbytes)
    print(f"The peak was {peak:.2f} times the latents.")
    assert peak < 1.3


def test_the_hosts_own_start_image_is_the_videos_first_frame(server, graph):
    graph = change(graph, "sampler", seed=108, seconds=0.5, backbone="causal-forcing-framewise")
    if "ARVideoI2V" not in server.get("/object_info/ARVideoI2V"):
        pytest.skip("this ComfyUI has no ARVideoI2V")
    graph["image"] = server.node("EmptyImage", width=80, height=48, color=0xC08040)
    graph["i2v"] = server.node(
        "ARVideoI2V", model=["bank", 0], vae=["vae", 0], start_image=["image", 0], width=80, height=48
    )
    graph["encoded"] = server.node("VAEEncode", pixels=["image", 0], vae=["vae", 0])
    started = change(graph, "sampler", model=["i2v", 0])
    torch.testing.assert_close(server.value(started, ["sampler", 1])[:, :, :1], server.value(started, ["encoded", 0]))
    started["start"] = server.node("RecapStartFromPicture", image=["image", 0])
    with pytest.raises(NodeError, match="ARVideoI2V, and 'start' is connected too"):
        server.run(change(started, "sampler", start=["start", 0]))
