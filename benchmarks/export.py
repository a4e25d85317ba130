"""Export Video, `recap export` and a chain of nodes: their RAM, and their CPU time beside FFmpeg's. Linux only.

python -m benchmarks.export memory|speed CLIP
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.host.server import Server

BT709 = "-colorspace bt709 -color_primaries bt709 -color_trc bt709 -color_range tv"
X264 = f"-c:v libx264 -crf 14 -preset veryfast -tune zerolatency {BT709}"
PARENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Job(NamedTuple):
    node: dict[str, Any]  # Export Video's inputs, or a chain's `piece`
    command: str | None
    ffmpeg: str


JOBS = {
    "add music": Job(
        {"audio": ["music", 0]},
        "--audio music.wav",
        "-i music.wav -map 0:v -map 1:a -c:v copy -b:a 192k -shortest out.mp4",
    ),
    "h265": Job(
        {"format": "h265"}, "--format h265", "-c:v libx265 -crf 14 -preset veryfast -pix_fmt yuv420p10le out.mp4"
    ),
    "prores": Job({"format": "prores"}, "--format prores", "-c:v prores -profile:v 3 -pix_fmt yuv422p10le out.mov"),
    "png": Job({"format": "png"}, "--format png", "%06d.png"),
    "24 fps": Job({"fps": 24}, "--fps 24", f"-vf minterpolate=24 {X264} out.mp4"),
    "twice the size": Job({"scale": 2}, "--scale 2", f"-vf scale=2*iw:2*ih {X264} out.mp4"),
    "a chain that inverts": Job({"piece": 81}, None, f"-vf negate {X264} out.mp4"),
    "the same in short pieces": Job({"piece": 4}, None, f"-vf negate {X264} out.mp4"),
}


class Cost(NamedTuple):
    seconds: float  # of CPU time
    megabytes: float  # at the peak


def of_process(words: list[str], folder: Path) -> Cost:
    """Through a small parent, because a child's peak counts what its parent held."""
    environment = os.environ | {"PYTHONPATH": str(Path.cwd()), "TQDM_DISABLE": "1"}
    seconds, kilobytes = subprocess.check_output(
        [sys.executable, "-c", PARENT, *words], cwd=folder, env=environment
    ).split()
    return Cost(float(seconds), int(kilobytes) * 1024 / 1e6)


def of_ffmpeg(words: str, folder: Path) -> Cost:
    return of_process(
        ["ffmpeg", "-v", "error", "-y", *words.replace("libx265", "libx265 -x265-params log-level=error").split()],
        folder,
    )


def of_command(words: str, folder: Path) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        return of_process(
            [sys.executable, "-m", "recap_core", "export", *words.split(), "--output", f"{scratch}/out"], folder
        )


def of_node(server: Server, video: str, inputs: dict[str, Any]) -> Cost:
    graph = {"load": server.node("LoadVideo", file=video), "music": server.node("LoadAudio", audio="music.wav")}
    source = ["load", 0]
    if "piece" in inputs:
        graph["frames"] = server.node("RecapVideoFrames", video=source, **inputs)
        graph["invert"] = server.node("ImageInvert", image=["frames", 0])
        graph["add"] = server.node("RecapAppendFrames", images=["invert", 0])
        source, inputs = ["add", 0], {}
    graph["export"] = server.node("RecapUpscaleInterpolate", video=source, filename_prefix="out", **inputs)
    return of_graph(server, graph)


def of_graph(server: Server, graph: dict[str, Any]) -> Cost:
    process = psutil.Process(server.process.pid)
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # forget the peak so far
    before = sum(process.cpu_times()[:2])
    server.run(graph)
    (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return Cost(sum(process.cpu_times()[:2]) - before, int(peak) * 1024 / 1e6)


def prepare(clip: Path, folder: Path, seconds: int, size: str) -> str:
    """The clip, looped to a length, and 30 s of music."""
    (link := folder / "clip").unlink(missing_ok=True)
    link.symlink_to(clip.absolute())
    of_ffmpeg(f"-stream_loop -1 -i clip -t {seconds} -an -r 16 -s {size} {X264} -g 32 {seconds}.mp4", folder)
    of_ffmpeg("-f lavfi -i anoisesrc=d=30:c=pink -ac 2 music.wav", folder)
    return f"{seconds}.mp4"


def memory(server: Server, clip: Path, folder: Path, jobs: dict[str, Job]) -> None:
    videos = [prepare(clip, folder, seconds, "416x240") for seconds in (18, 180)]
    for name, job in jobs.items():
        node = [round(of_node(server, video, job.node).megabytes) for video in videos]
        command = [round(of_command(f"{video} {job.command}", folder).megabytes) for video in videos if job.command]
        print(f"{name}: MB at 18 s and 180 s: node {node}, command {command}", flush=True)


def speed(server: Server, clip: Path, folder: Path, jobs: dict[str, Job]) -> None:
    video = prepare(clip, folder, 20, "832x480")
    of_node(server, video, {})  # a first queue has costs of its own
    print(f"the command with only packets to copy: {of_command(video, folder).seconds:.2f} CPU s", flush=True)
    for name, job in jobs.items():
        node, ffmpeg = of_node(server, video, job.node), of_ffmpeg(f"-i {video} {job.ffmpeg}", folder)
        command = f", command {of_command(f'{video} {job.command}', folder).seconds:.2f}" if job.command else ""
        print(f"{name}: CPU s: node {node.seconds:.2f}{command}, FFmpeg {ffmpeg.seconds:.2f}", flush=True)


if __name__ == "__main__":
    measures = {"memory": memory, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        comfy = Server(Path(base))
        try:
            chosen = {name: JOBS[name] for name in arguments.jobs}
            measures[arguments.measure](comfy, arguments.clip, Path(base, "input"), chosen)
        finally:
            comfy.stop()
