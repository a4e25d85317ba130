"""Writing a run down as it goes, so that a cancel, an error, a full disk or a kill loses one block at most."""

import logging
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

from einops import rearrange
from torch import Tensor

from .errors import RecapError
from .files.names import PARTIAL, RUN, free_names
from .geometry import FRAMES_PER_LATENT, PATCH
from .novelty.admission import rule_of
from .presets import Backbone
from .request import Request
from .rollout import AnyModels
from .runs import Run, write_block
from .sampling.block import Block

log = logging.getLogger(__name__)


class Journal:
    """A context manager around one `generate` call and whatever saves its results.

    It works in `STEM.run` and `STEM.partial.mp4`, numbered if those exist. They go once the body has
    succeeded, though with `keep` the run stays. If the body fails, `tell` or the error says where they are.
    """

    def __init__(
        self, stem: Path, *, keep: bool = False, advice: str = "", tell: Callable[[str], None] = log.warning
    ) -> None:
        self._stem, self._keep, self._advice, self._tell = stem, keep, advice, tell
        self._settled = self._written = self._planned = 0
        self._writing: Future[None] | None = None

    def __enter__(self) -> "Journal":
        self._stem.parent.mkdir(parents=True, exist_ok=True)
        self.folder, self.partial = free_names(self._stem, RUN, PARTIAL)
        self.folder.mkdir()
        return self

    @contextmanager
    def recording(self, models: AnyModels, request: Request) -> Iterator[None]:
        """Blocks are written on a thread, so that the device does not wait for the disk."""
        run = Run.planned(request, models.fingerprint, rule_of(models.scorer), models.spec)
        run.save(self.folder)
        self._settled, self._planned, self._backbone = run.settled_blocks, request.blocks, request.backbone
        with ThreadPoolExecutor(1, "recap-journal") as self._thread:
            yield
        self._wait()

    def add(self, block: Block) -> None:
        self._wait()
        if block.index >= self._settled:
            self._writing = self._thread.submit(self._write, block)

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, block: Block) -> None:
        write_block(self.folder, block.index, block.latents, block.scores, _admitted_tiles(block, self._backbone))
        self._written = block.index + 1

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            if not self._keep:
                shutil.rmtree(self.folder)
        elif not self._written:  # it holds nothing that the caller did not bring
            shutil.rmtree(self.folder, ignore_errors=True)
            self.partial.unlink(missing_ok=True)
        elif isinstance(error, RecapError | OSError):
            raise RecapError(f"{str(error).rstrip('.')}. {self._whereabouts()}") from error
        else:
            self._tell(self._whereabouts())

    def _whereabouts(self) -> str:
        plays = f", and {self.partial} plays" if self.partial.exists() else ""
        return f"{self._written} of {self._planned} blocks are safe in {self.folder}{plays}. {self._advice}".strip()


def _admitted_tiles(block: Block, backbone: Backbone) -> dict[int, Tensor]:
    """The pixels of the patches that the bank took, each from the last frame of its latent frame."""
    if block.turnover is None or block.scores is None or block.frames is None:
        return {}
    count, rows, cols = block.scores.shape
    patches = block.turnover.admitted
    length = backbone.frames_before(block.index + 1) - backbone.frames_before(block.index)
    last = length - 1 - FRAMES_PER_LATENT * (count - 1 - patches // (rows * cols) % count)
    tiles = rearrange(block.frames, "n (r h) (c w) rgb -> n r c h w rgb", h=PATCH, w=PATCH)
    picked = tiles[last.clamp_max(len(tiles) - 1), patches // cols % rows, patches % cols]
    return dict(zip(patches.tolist(), picked, strict=True))
