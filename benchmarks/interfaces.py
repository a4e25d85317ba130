"""The same video through Python, the command line and the nodes: `python -m benchmarks.interfaces`.

Models are loaded and imports done before the clock starts, except that the command loads its small files.
The nodes are timed on ComfyUI's clock, which leaves out the garbage collection that it does after any prompt.
"""

import io
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file

from recap_core.bench.workload import random_weights
from recap_core.cli import main as command
from recap_core.generate import generate
from recap_core.model.load import build_transformer
from recap_core.model.skeleton import WanShape, WanSkeleton
from recap_core.novelty.flow import dis
from recap_core.novelty.scorer import flow_scorers
from recap_core.request import Models, Prompt, Request
from recap_core.vae.stream import build_decoder
from recap_core.vae.wan import WanDecoder, WanEncoder
from tests.host.server import Server

JOBS = ((128, 80, 237), (320, 192, 45))  # width, height, frames
ROUNDS = 4
CPU = torch.device("cpu")

Maker = Callable[[int, int, int, int], float | None]  # from width, height, frames and seed; may time itself


def interfaces(server: Server) -> dict[str, Maker]:
    weights = random_weights(partial(WanSkeleton, WanShape(dim=512, ffn_dim=2048, layers=4)))
    vae = random_weights(partial(WanDecoder, 8)) | random_weights(partial(WanEncoder, 8))
    embeds = torch.randn(16, 4096)
    files = {
        "--checkpoint": (server.file("models/diffusion_models/model.safetensors"), weights),
        "--vae": (server.file("models/vae/vae.safetensors"), vae),
        "--prompt-embeds": (server.file("input/prompt.safetensors"), {"prompt_embeds": embeds}),
    }
    for path, tensors in files.values():
        save_file({key: tensor.clone() for key, tensor in tensors.items()}, path)
    scorer = flow_scorers(dis)
    models = Models(build_transformer(weights, CPU, torch.float32), build_decoder(vae, CPU, torch.float32), scorer)
    video = server.base / "video.mp4"

    def python(width: int, height: int, frames: int, seed: int) -> None:
        generate(models, Request((Prompt(embeds),), frames, width, height, seed), video, overwrite=True)

    def command_line(width: int, height: int, frames: int, seed: int) -> None:
        flags = [f"{flag}={path}" for flag, (path, _) in files.items()]
        flags += [f"--width={width}", f"--height={height}", f"--frames={frames}", f"--seed={seed}"]
        with redirect_stdout(io.StringIO()):
            assert command(["generate", *flags, "--device=cpu", "--flow=dis", f"--output={video}", "--overwrite"]) == 0

    graph = {
        "loader": server.node("RecapLoadCausalBackbone", checkpoint="model.safetensors"),
        "sink": server.node("RecapSinkReinforce", model=["loader", 0]),
        "bank": server.node("RecapNoveltyBank", model=["sink", 0], flow="dis"),
        "text": server.node("ProbeConditioning", name="prompt"),
        "vae": server.node("VAELoader", vae_name="vae.safetensors"),
        "save": server.node("SaveVideo", video=["sampler", 0]),
    }
    sampler = partial(
        server.node, "RecapAutoregressiveSampler", model=["bank", 0], positive=["text", 0], vae=["vae", 0]
    )

    def nodes(width: int, height: int, frames: int, seed: int) -> float:
        job = {"sampler": sampler(width=width, height=height, seconds=frames / 16, seed=seed)}
        return server.run(graph | job).seconds

    return {"Python": python, "command line": command_line, "nodes": nodes}


def main() -> None:
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder))
        try:
            makers = interfaces(server)
            for job in JOBS:
                best = dict.fromkeys(makers, float("inf"))
                for seed in range(ROUNDS):
                    for name, make in makers.items():
                        start = time.perf_counter()
                        seconds = make(*job, seed) or time.perf_counter() - start
                        best[name] = min(best[name], seconds)
                ratios = (f"{name} {s:.2f} s ({s / best['command line']:.3f})" for name, s in best.items())
                print("{}x{}, {} frames:".format(*job), ", ".join(ratios))
        finally:
            server.stop()


if __name__ == "__main__":
    main()
