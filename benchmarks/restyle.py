"""Video to video on the miniature: how closely it follows, and its cost through the node and the command. Linux only.

python -m benchmarks.restyle
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.export import Cost, of_ffmpeg, of_graph, of_process
from recap_core.video.reader import VideoReader
from tests.host.server import Server


def of_command(words: str, folder: Path) -> Cost:
    generate = ["generate", "--backbone=mini", "--flow=dis", "--prompt=meadow, ball on the left", "--overwrite"]
    return of_process([sys.executable, "-m", "recap_core", *generate, *words.split()], folder)


def of_node(server: Server, video: str) -> Cost:
    node, links = server.node, {"positive": ["story", 0], "vae": ["story", 1], "source": ["load", 0]}
    graph = {
        "loader": node("RecapLoadCausalBackbone", checkpoint="built-in: mini"),
        "sink": node("RecapSinkReinforce", model=["loader", 0]),
        "bank": node("RecapNoveltyBank", model=["sink", 0], flow="dis"),
        "story": node("RecapDemoStory"),
        "load": node("LoadVideo", file=video),
        "sampler": node("RecapAutoregressiveSampler", model=["bank", 0], seconds=0, seed=len(video), **links),
    }
    return of_graph(server, graph)


def likeness(folder: Path) -> None:
    of_command("--seconds 2 --seed 4 --output source.mp4", folder)
    for strength in (0.25, 0.5, 0.75, 1):
        of_command(f"--source source.mp4 --strength {strength} --seed 9 --output out.mp4", folder)
        source, made = (np.stack(list(VideoReader(folder / name))) for name in ("source.mp4", "out.mp4"))
        print(f"strength {strength}: {np.abs(made.astype(int) - source).mean():.1f} levels of 255 from the source")


def cost(server: Server, folder: Path) -> None:
    for seconds in (18, 180):
        of_ffmpeg(f"-stream_loop -1 -i source.mp4 -t {seconds} {seconds}.mp4", folder)
        costs = {
            "node": of_node(server, f"{seconds}.mp4"),
            "command": of_command(f"--source {seconds}.mp4 --output out.mp4", folder),
            "command with no source": of_command(f"--seconds {seconds} --output out.mp4", folder),
        }
        for name, (cpu, megabytes) in costs.items():
            print(f"{seconds} s, {name}: {cpu:.1f} CPU s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as base:
        comfy = Server(Path(base))
        try:
            likeness(Path(base, "input"))
            cost(comfy, Path(base, "input"))
        finally:
            comfy.stop()
