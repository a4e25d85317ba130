"""Writing a run down as it goes, so that a cancel, an error, a full disk or a kill loses one block at most."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

from einops import rearrange
from torch import Tensor

from .errors import RecapError
from .files.blocks import BlockRecord, Clip, KeptBlock, block_path
from .geometry import FRAMES_PER_LATENT
from .novelty.admission import rule_of
from .paths import PARTIAL, RUN, free_names
from .presets import Backbone
from .request import Request
from .rollout import AnyModels
from .runs import Run
from .runs.head import Plan, write_head
from .sampling.block import Block
from .visual.tiles import shrunk

log = logging.getLogger(__name__)


class Journal:
    """A context manager around one `generate` call and whatever saves its results.

    It works in `STEM.run` and `STEM.partial.mp4`, numbered if those exist. They go once the body has
    succeeded, though with `keep` the run stays. If the body fails, `tell` or the error says where they are.
    With `keys`, the run is one that a `RunStore` may reuse and delete, and `partial` can be put elsewhere.
    """

    def __init__(
        self,
        stem: Path,
        *,
        keep: bool = False,
        advice: str = "",
        tell: Callable[[str], None] = log.warning,
        keys: Sequence[str] = (),
        partial: Path | None = None,
    ) -> None:
        self._stem, self._keep, self._advice, self._tell = stem, keep, advice, tell
        self._keys, self._partial = keys, partial
        self._kept: dict[int, KeptBlock] = {}
        self._grew = False
        self._writing: Future[None] | None = None

    def __enter__(self) -> "Journal":
        self._stem.parent.mkdir(parents=True, exist_ok=True)
        self.folder, beside = free_names(self._stem, RUN, PARTIAL)
        self.partial = self._partial or beside
        self.folder.mkdir()
        return self

    @property
    def run(self) -> Run:
        """What has been written so far."""
        return Run(**vars(self._plan), name=self.folder.name, kept=tuple(self._kept.values()))

    @contextmanager
    def recording(self, models: AnyModels, request: Request) -> Iterator[None]:
        """Blocks are written on a thread, so that the device does not wait for the disk."""
        rule = (request.past and request.past.admission) or rule_of(models.scorer)
        self._plan = Plan(
            request.video,
            request.seeds,
            tuple(request.prompts_by_block.values()),
            request.pins,
            request.negative,
            request.source,
            request.held,
            models.fingerprint,
            rule if request.video.has_bank else None,
            models.spec,
        )
        while (index := len(self._kept)) in request.known:
            self._kept[index] = request.known[index].copy_to(block_path(self.folder, index))
        write_head(self.folder, self._plan, **{"keys": self._keys, "stored_as": self.folder.name} if self._keys else {})
        with ThreadPoolExecutor(1, "recap-journal") as self._thread:
            yield
        self._wait()

    def add(self, block: Block, clip: Future[Clip] | None = None) -> None:
        """`clip` is that of the block's frames, if they are being encoded."""
        self._wait()
        kept = self._kept.get(block.index)
        if kept is None or clip or (block.scores is not None and not kept.scored):
            self._writing = self._thread.submit(self._write, block, clip)

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, block: Block, clip: Future[Clip] | None) -> None:
        before = block.kept or BlockRecord(block.latents)
        record = BlockRecord(
            block.latents,
            block.scores,
            before.tiles if block.frames is None else _admitted_tiles(block, self._plan.video.backbone),
            before.carried if block.carried is None else block.carried,
            block.attention,
            clip.result() if clip and not clip.exception() else before.clip,  # the writer reports its own failure
        )
        self._kept[block.index], self._grew = record.write(block_path(self.folder, block.index)), True

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            if not self._keep:
                shutil.rmtree(self.folder)
        elif not self._grew:  # it holds nothing that the caller did not bring
            shutil.rmtree(self.folder, ignore_errors=True)
            self.partial.unlink(missing_ok=True)
        elif isinstance(error, RecapError | OSError):
            raise RecapError(f"{str(error).rstrip('.')}. {self._whereabouts()}") from error
        else:
            self._tell(self._whereabouts())

    def _whereabouts(self) -> str:
        run, plays = self.run, f", and {self.partial} plays" if self.partial.exists() else ""
        safe, whole = min(run.seconds, run.video.seconds), run.video.seconds
        return f"{safe:.1f} s of {whole:.1f} s are safe in {self.folder}{plays}. {self._advice}".strip()


def _admitted_tiles(block: Block, backbone: Backbone) -> dict[int, Tensor]:
    """The pixels of the patches that the bank took, each from the last frame of its latent frame."""
    if block.turnover is None or block.scores is None or block.frames is None:
        return {}
    count, rows, cols = block.scores.shape
    patches = block.turnover.admitted
    length = backbone.frames_before(block.index + 1) - backbone.frames_before(block.index)
    last = length - 1 - FRAMES_PER_LATENT * (count - 1 - patches // (rows * cols) % count)
    tiles = rearrange(block.frames, "n (r h) (c w) rgb -> n r c h w rgb", h=backbone.patch, w=backbone.patch)
    picked = tiles[last.clamp_max(len(tiles) - 1), patches // cols % rows, patches % cols]
    return dict(zip(patches.tolist(), shrunk(picked, backbone.patch), strict=True))
