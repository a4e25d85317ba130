"""CPU time per block, ours and the stock pipeline's, on one miniature Helios-Distilled.

From the project's folder: python -m benchmarks.helios
"""

import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from recap_core.helios.blocks import HeliosModels
from recap_core.helios.model import Helios
from recap_core.memory.policy import BASELINE, MemorySettings
from recap_core.novelty.flow import dis
from recap_core.novelty.scorer import flow_scorers
from recap_core.presets import HELIOS
from recap_core.request import Prompt, Request
from recap_core.rollout import rollout
from tests.small_helios import embeds, stock_pipeline

BLOCKS, ROUNDS, WIDTH, HEIGHT = 4, 3, 128, 64


def main(folder: Path) -> None:
    stock_pipeline(heads=4, head_dim=48, layers=6).save_pretrained(folder)
    helios = Helios(folder, torch.float32)
    models = HeliosModels(helios, torch.device("cpu"), flow_scorers(dis))
    request = Request((Prompt(embeds(1)),), HELIOS.frames_before(BLOCKS), WIDTH, HEIGHT, backbone=HELIOS)

    def ours(memory: MemorySettings) -> None:
        deque(rollout(models, replace(request, memory=memory)), maxlen=0)

    runs: dict[str, Callable[[], object]] = {
        "stock pipeline": partial(
            helios.pipeline,
            prompt_embeds=embeds(1),
            guidance_scale=1,
            width=WIDTH,
            height=HEIGHT,
            num_frames=request.pictures,
            generator=torch.Generator(),
            pyramid_num_inference_steps_list=[HELIOS.steps] * HELIOS.stages,
            is_amplify_first_chunk=True,
            output_type="pt",
        ),
        "neutral": partial(ours, BASELINE),
        "sink": partial(ours, MemorySettings(bank_frames=0)),
        "sink and bank": partial(ours, MemorySettings()),
    }
    best = dict.fromkeys(runs, torch.inf)
    for _ in range(ROUNDS):
        for name, run in runs.items():
            start = time.process_time()
            run()
            best[name] = min(best[name], (time.process_time() - start) / BLOCKS)
    for name, seconds in best.items():
        print(f"{name}: {seconds:.3f} CPU s, {seconds / best['stock pipeline']:.2f} of the stock pipeline's")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
