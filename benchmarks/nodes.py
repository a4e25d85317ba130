"""A minute through ComfyUI's nodes on a GPU, at the real size with random weights: `python -m benchmarks.nodes`.

It starts the ComfyUI at COMFYUI_PATH. Each figure is a whole job on ComfyUI's clock, saving included, after a short
one that loads the models. `--cpu` is a rehearsal with toy models.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from recap_core.bench.report import SMALL_CARD
from recap_core.bench.workload import Workload, random_raft, random_weights
from recap_core.model.skeleton import WanShape, WanSkeleton
from recap_core.novelty.flow import RAFT_FILE
from recap_core.paths import write_json
from recap_core.vae.tiny import TinyDecoder
from recap_core.vae.wan import WanDecoder, WanEncoder
from tests.host.server import Server
from tests.host.workflows import change

TOY = Workload(128, 128, WanShape(dim=128, ffn_dim=128, layers=2), decoder_width=4)
Graph = dict[str, Any]


def write_models(server: Server, workload: Workload) -> None:
    width = workload.decoder_width
    files = {
        "models/diffusion_models/model": random_weights(partial(WanSkeleton, workload.shape)),
        "models/vae/wan": random_weights(partial(WanDecoder, width)) | random_weights(partial(WanEncoder, width)),
        "models/vae/taew2_1": random_weights(TinyDecoder),
        "input/prompt": {"prompt_embeds": torch.randn(64, workload.shape.text_dim)},
    }
    for name, tensors in files.items():
        dtype = torch.float16 if "taew" in name else torch.bfloat16  # as they are published
        save_file({key: x.to(dtype, copy=True) for key, x in tensors.items()}, server.file(f"{name}.safetensors"))
    torch.save(random_raft(torch.device("cpu")).model.state_dict(), server.file(f"models/optical_flow/{RAFT_FILE}"))


def graphs(server: Server, workload: Workload) -> Iterator[tuple[str, Graph]]:
    node, size = server.node, {"width": workload.width, "height": workload.height}
    exact = {
        "loader": node("RecapLoadCausalBackbone", checkpoint="model.safetensors"),
        "sink": node("RecapSinkReinforce", model=["loader", 0]),
        "bank": node("RecapNoveltyBank", model=["sink", 0]),
        "text": node("ProbeConditioning", name="prompt"),
        "vae": node("VAELoader", vae_name="wan.safetensors"),
        "sampler": node("RecapAutoregressiveSampler", model=["bank", 0], positive=["text", 0], vae=["vae", 0], **size),
        "save": node("SaveVideo", video=["sampler", 0]),
    }
    yield "recap", exact
    yield "baseline", change(exact, "sampler", model=["loader", 0])
    lossy = change(change(exact, "loader", weight_dtype="fp8_e4m3fn_fast"), "vae", vae_name="taew2_1.safetensors")
    if server.get("/object_info/ModelAttentionBackend"):
        lossy["attention"] = node("ModelAttentionBackend", model=["bank", 0], attention="comfy kitchen attention")
        lossy = change(lossy, "sampler", model=["attention", 0])
    yield "lossy", lossy
    yield "in 7.3 GB", exact


def measure(server: Server, workload: Workload, seconds: float, cpu: bool) -> Iterator[tuple[str, float]]:
    ballast = []
    for seed, (name, graph) in enumerate(graphs(server, workload)):
        server.forget()
        if name == "in 7.3 GB" and not cpu:  # take the rest of the card, so that ComfyUI finds a small one
            surplus = max(0, int(torch.cuda.mem_get_info()[0] - SMALL_CARD))
            ballast.append(torch.empty(surplus, dtype=torch.uint8, device="cuda"))
        server.run(change(graph, "sampler", seconds=min(seconds, 3), seed=100 + seed))
        yield name, server.run(change(graph, "sampler", seconds=seconds, seed=seed)).seconds * 60 / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--json", type=Path, metavar="FILE")
    args = parser.parse_args()
    workload, figures = TOY if args.cpu else Workload(), {}
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), cpu=args.cpu)
        try:
            write_models(server, workload)
            for name, seconds in measure(server, workload, args.seconds, args.cpu):
                figures[name] = seconds
                print(f"{name:<16}{seconds:>8.1f} s a minute", flush=True)
        finally:
            server.stop()
            print(*(line for line in server.log.read_text().splitlines() if "cannot be used" in line), sep="\n")
    for name, over in (("recap", "baseline"), ("in 7.3 GB", "recap")):
        print(f"{name} over {over}: {figures[name] / figures[over]:.2f}")
    if args.json:
        write_json(args.json, {"version": 1, "seconds_per_minute": figures})


if __name__ == "__main__":
    main()
