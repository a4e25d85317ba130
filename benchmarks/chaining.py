"""The quality of writing and of interpolating. From the project's folder:

python -m benchmarks.chaining writer|interpolation CLIP [--raft WEIGHTS]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recap_core.chain.images import FrameRange, to_frames
from recap_core.chain.interpolate import FlowInterpolation
from recap_core.novelty.flow import Flow, Raft, dis, load_raft
from recap_core.video.reader import VideoReader
from tests.numbered_videos import ours


def psnr(a: Tensor, b: Tensor) -> Tensor:
    return -10 * (a - b).square().flatten(1).mean(1).log10()


def images_of(clip: VideoReader, start: int, count: int) -> Tensor:
    part = FrameRange(clip, start, count)
    return part.read(part.whole, torch.inf)


def writer(clip: VideoReader, folder: Path, args: argparse.Namespace) -> None:
    """The clip is resized first, so that its own encoder's blocks and chroma grid give ours no help."""
    images = images_of(clip, 0, 0).movedim(-1, 1)
    frames = to_frames(functional.interpolate(images, scale_factor=0.9, mode="bicubic").movedim(1, -1))
    frames = frames[:, : frames.shape[1] // 2 * 2, : frames.shape[2] // 2 * 2]
    source, read = (torch.from_numpy(x) / 255 for x in (frames, np.stack(list(ours(folder / "v.mp4", frames)))))
    luma = torch.tensor([0.2126, 0.7152, 0.0722])
    for name, scores in (("RGB", psnr(read, source)), ("luma", psnr(read @ luma, source @ luma))):
        print(f"{name}: mean {scores.mean():.1f} dB, worst frame {scores.min():.1f} dB")
    print(f"bias {255 * (read - source).mean():+.2f} levels")


def interpolation(clip: VideoReader, folder: Path, args: argparse.Namespace) -> None:
    """Every tenth frame is left out, and made again from its neighbours."""
    triples = torch.stack([images_of(clip, start, 3) for start in range(0, clip.frame_count - 2, 10)])
    flows: dict[str, Flow] = {"dis": dis} | ({"raft": Raft(load_raft(args.raft))} if args.raft else {})
    made = {"repeat": triples[:, 0], "fade": triples[:, ::2].mean(1)}
    for name, flow in flows.items():
        made[name] = torch.stack(
            [next(FlowInterpolation(flow, torch.device("cpu"))(x[0], x[2], [0.5])) for x in triples]
        )
    for name, images in made.items():
        print(f"{name}: {psnr(images, triples[:, 1]).mean():.1f} dB")


if __name__ == "__main__":
    measures = {"writer": writer, "interpolation": interpolation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--raft", type=Path, help="RAFT weights, to measure beside DIS")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures[arguments.measure](VideoReader(arguments.clip), Path(scratch), arguments)
