"""The figures of docs/chaining.md. From the project's folder:

python -m benchmarks.chaining memory|writer|interpolation|append CLIP [--raft WEIGHTS]
"""

import argparse
import resource
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recap_core.chain.append import append
from recap_core.chain.images import read_range, to_pictures
from recap_core.chain.interpolate import FlowInterpolation
from recap_core.novelty.flow import Flow, Raft, dis, load_raft
from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter
from tests.host.server import Server
from tests.numbered_videos import ours, small_upscaler

MINUTE = 957


def psnr(a: Tensor, b: Tensor) -> Tensor:
    return -10 * (a - b).square().flatten(1).mean(1).log10()


def minute_of(clip: VideoReader, path: Path) -> VideoReader:
    """The clip, forwards and backwards until a minute is full."""
    pictures = list(clip)
    with VideoWriter(path, clip.width, clip.height) as writer:
        for picture in islice(cycle(pictures + pictures[-2:0:-1]), MINUTE):
            writer.write(picture[None])
    return VideoReader(path)


def memory(clip: VideoReader, folder: Path, args: argparse.Namespace) -> None:
    """Linux only: the server's peak resident memory is read once it has ended."""
    server = Server(folder)
    try:
        minute_of(clip, server.file("input/minute.mp4"))
        torch.save(small_upscaler(), server.file("models/upscale_models/small.pth"))
        graph = {
            "load": server.node("LoadVideo", file="minute.mp4"),
            "model": server.node("UpscaleModelLoader", model_name="small.pth"),
            "both": server.node("RecapUpscaleInterpolate", video=["load", 0], upscale_model=["model", 0], flow="dis"),
            "save": server.node("SaveVideo", video=["both", 0]),
        }
        result = VideoReader(server.saved(server.run(graph), "save"))
    finally:
        server.stop()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{result.frame_count} frames of {result.width}x{result.height} at {result.fps} fps")
    print(f"peak {used.ru_maxrss * 1024 / 1e9:.2f} GB, {used.ru_utime + used.ru_stime:.0f} CPU s")


def writer(clip: VideoReader, folder: Path, args: argparse.Namespace) -> None:
    """The clip is resized first, so that its own encoder's blocks and chroma grid give ours no help."""
    images = read_range(clip, 0, 0, 0, torch.inf)[0].movedim(-1, 1)
    pictures = to_pictures(functional.interpolate(images, scale_factor=0.9, mode="bicubic").movedim(1, -1))
    pictures = pictures[:, : pictures.shape[1] // 2 * 2, : pictures.shape[2] // 2 * 2]
    source, read = (torch.from_numpy(x) / 255 for x in (pictures, np.stack(list(ours(folder / "v.mp4", pictures)))))
    luma = torch.tensor([0.2126, 0.7152, 0.0722])
    for name, scores in (("RGB", psnr(read, source)), ("luma", psnr(read @ luma, source @ luma))):
        print(f"{name}: mean {scores.mean():.1f} dB, worst frame {scores.min():.1f} dB")
    print(f"bias {255 * (read - source).mean():+.2f} levels")


def interpolation(clip: VideoReader, folder: Path, args: argparse.Namespace) -> None:
    """Every tenth frame is left out, and made again from its neighbours."""
    triples = torch.stack([read_range(clip, start, 3, 0, torch.inf)[0] for start in range(0, clip.frame_count - 2, 10)])
    flows: dict[str, Flow] = {"dis": dis} | ({"raft": Raft(load_raft(args.raft))} if args.raft else {})
    made = {"repeat": triples[:, 0], "fade": triples[:, ::2].mean(1)}
    for name, flow in flows.items():
        made[name] = torch.stack([FlowInterpolation(flow, torch.device("cpu"))(x[::2], 2)[1] for x in triples])
    for name, images in made.items():
        print(f"{name}: {psnr(images, triples[:, 1]).mean():.1f} dB")


def appending(clip: VideoReader, folder: Path, args: argparse.Namespace) -> None:
    minute = minute_of(clip, folder / "minute.mp4")
    for start, video in ((0, None), (MINUTE - 81, minute)):
        began = time.process_time()
        images, _ = read_range(minute, start, 81, 0, torch.inf)
        read = time.process_time()
        append(video, images, float(minute.fps), folder / "out.mp4")
        print(f"81 frames from {start}: read in {read - began:.2f} CPU s, added in {time.process_time() - read:.2f}")


if __name__ == "__main__":
    measures = {"memory": memory, "writer": writer, "interpolation": interpolation, "append": appending}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--raft", type=Path, help="RAFT weights, to measure beside DIS")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures[arguments.measure](VideoReader(arguments.clip), Path(scratch), arguments)
