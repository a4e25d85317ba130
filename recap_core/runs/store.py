"""A folder of runs that are kept so that the next video can reuse their beginning."""

import logging
import shutil
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from ..errors import RecapError
from ..files import DAMAGE, read_facts
from ..files.blocks import BlockRecord, KeptBlock, block_path
from ..paths import RUN
from .head import HEAD

ABANDONED_AFTER = 3600  # seconds; another ComfyUI may be filling the folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunStore:
    folder: Path
    limit: float  # bytes

    def longest_beginning(self, keys: Sequence[str], size: tuple[int, ...]) -> list[KeptBlock]:
        """The most stored blocks that have these keys. One that is missing or damaged ends a run's share."""
        shared = {run: _shared(run, keys) for run in self._runs()}
        best: list[KeptBlock] = []
        for run in sorted(shared, key=shared.__getitem__)[::-1]:  # of equals, the newest
            if shared[run] <= len(best):
                break
            found = []
            with suppress(RecapError, OSError):
                for path in (block_path(run, index) for index in range(shared[run])):
                    found.append(KeptBlock.of(BlockRecord.read(path, size), path))
            best = max(best, found, key=len)
        return best

    def prune(self, wanted: Collection[Path]) -> None:
        """Delete the oldest runs beyond the limit. One that is wanted, or that a user has renamed, stays."""
        for run in filter(_abandoned, self.folder.glob(f"*{RUN}")):
            log.warning("Deleted %s, which a crash had left without its settings.", run.name)
            shutil.rmtree(run, ignore_errors=True)
        runs = [run for run in self._runs() if _facts(run).get("stored_as") == run.name]
        files = {run: _files(run) for run in runs}
        owners = Counter(key for own in files.values() for key in own)
        size = sum({key: size for own in files.values() for key, size in own.items()}.values())
        for run in runs:
            if size <= self.limit:
                return
            if run not in wanted:
                log.warning(
                    "Deleted the run %s, as those kept for reuse took %.1f GB, over their %g GB. Its video stays.",
                    *(run.name, size / 1e9, self.limit / 1e9),
                )
                (run / HEAD).unlink(missing_ok=True)  # first, so that half a run is never listed
                shutil.rmtree(run, ignore_errors=True)
                owners.subtract(files[run].keys())
                size -= sum(freed for key, freed in files[run].items() if not owners[key])

    def _runs(self) -> list[Path]:
        """Oldest first."""
        heads = sorted(self.folder.glob(f"*{RUN}/{HEAD}"), key=lambda head: head.stat().st_mtime_ns)
        return [head.parent for head in heads]


def _abandoned(run: Path) -> bool:
    """A run gets its head last and loses it first, so a kill can leave blocks that nothing opens."""
    with suppress(OSError):
        only_blocks = all(file.match("block-*.safetensors") or file.match(".*.tmp") for file in run.iterdir())
        return only_blocks and time.time() - run.stat().st_mtime > ABANDONED_AFTER
    return False


def _facts(run: Path) -> dict[str, Any]:
    with suppress(RecapError, OSError):
        return read_facts(run / HEAD)
    return {}


def _shared(run: Path, keys: Sequence[str]) -> int:
    with suppress(*DAMAGE):
        same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(_facts(run)["keys"], keys, strict=False)))
        return next((index for index in range(same) if not block_path(run, index).is_file()), same)
    return 0


def _files(run: Path) -> dict[object, int]:
    """The size of each, under a key that runs which share it have in common."""
    found = {file: file.stat() for file in run.iterdir()}
    return {stat.st_ino or file: stat.st_size for file, stat in found.items()}
