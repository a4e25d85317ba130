"""What timelines, journals and starts cost. From the project's folder: python -m benchmarks.directing"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch

from recap_core.files import read_tensors
from recap_core.files.blocks import BlockRecord, block_path
from recap_core.generate import generate
from recap_core.geometry import LATENT_CHANNELS, PATCH, Grid, frames_in
from recap_core.journal import Journal
from recap_core.mini import VAE, world
from recap_core.mini.model import load_models, prompt_embeds
from recap_core.pins import carry_bank
from recap_core.presets import MINI
from recap_core.request import Models, Prompt, Request
from recap_core.runs import Run
from recap_core.start import build_encoder, start_from
from recap_core.video.reader import VideoReader


@contextmanager
def timed(name: str, blocks: int) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{name:<28}{1000 * (time.process_time() - start) / blocks:8.1f} ms of CPU a block")


def miniature(models: Models, blocks: int, folder: Path) -> None:
    print(f"\n{blocks} blocks")
    embeds = [prompt_embeds("meadow", subject) for subject in world.SUBJECTS]
    plain = Request((Prompt(embeds[1]),), frames_in(3 * blocks), *MINI.size, backbone=MINI)
    request = replace(
        plain, prompts=tuple(Prompt(embeds[n % 3], MINI.time_of(2 * n), n > 0) for n in range(blocks // 2))
    )
    with timed("one prompt, no journal", blocks):
        generate(models, plain, folder / "plain.mp4", journal=False)
    with timed("a timeline, no journal", blocks):
        generate(models, request, folder / "timeline.mp4", journal=False)
    with timed("a timeline, journalled", blocks), Journal(folder / "run", keep=True) as journal:
        generate(models, request, folder / "run.mp4", journal=journal)
    with timed("loading the run", blocks):
        run = Run.load(journal.folder)
    with timed("replay, and one new block", blocks):
        generate(models, run.resume(pictures=request.pictures + 1), folder / "more.mp4")
    with timed("carrying, and one new block", blocks):
        generate(models, replace(plain, pictures=1, pins=carry_bank(run)))
    encoder = build_encoder(read_tensors(VAE), torch.device("cpu"), torch.float32)
    with timed("encoding a start clip", blocks):
        start_from(plain, VideoReader(folder / "run.mp4"), encoder)


def full_size_journal(folder: Path, blocks: int = 20) -> None:
    """The worst case: every block replaces the whole bank."""
    grid = Grid.of(832, 480)
    latents, scores = torch.randn(LATENT_CHANNELS, 3, *grid.latent_size), torch.rand(3, grid.rows, grid.cols)
    tiles = dict(enumerate(torch.zeros(grid.tokens, PATCH, PATCH, 3, dtype=torch.uint8)))
    with timed("\njournalling at 832x480", blocks):
        for index in range(blocks):
            BlockRecord(latents, scores, tiles).write(block_path(folder, index))


if __name__ == "__main__":
    loaded = load_models()
    for length in (4, 40):
        with tempfile.TemporaryDirectory() as scratch:
            miniature(loaded, length, Path(scratch))
    with tempfile.TemporaryDirectory() as scratch:
        full_size_journal(Path(scratch))
