"""Runs in the host's output folder."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath

import folder_paths
from comfy_execution.utils import get_executing_context

from ...recap_core.errors import RecapError
from ...recap_core.files.names import RUN, free_names
from ...recap_core.journal import Journal
from ...recap_core.runs import HEAD
from .progress import tell

UNFINISHED, RECENT = "unfinished", "recent"
MAX_NAME = 200  # file systems take 255 bytes, and a number and a suffix are added
RECENT_RUNS = 3  # finished runs that stay though nobody saved them, in case what follows the sampler fails
_queues: dict[Path, str] = {}  # the queued prompt that made each of them
opened: set[Path] = set()  # by Load Run: a workflow that tries several branches needs its run every time


def runs_folder() -> Path:
    return Path(folder_paths.get_output_directory(), "runs")


def run_path(name: str) -> Path:
    """A name from a workflow, which may be a stranger's, as a place under the runs folder."""
    parts = PureWindowsPath(name.strip()).parts  # which knows both slashes, and drives
    if not parts or any(not part.strip(". ") or set(part) & set('\\/:*?"<>|\0') for part in parts):
        raise RecapError(f"{name!r} is not the name of a run in ComfyUI's output/runs folder.")
    return runs_folder().joinpath(*parts)


def new_run_stem(name: str) -> Path:
    if re.search(r"[\0-\x1f\ud800-\udfff]", name) or len(name.encode()) > MAX_NAME:
        raise RecapError(f"A run's name is one line of at most {MAX_NAME} bytes. Choose a plainer or shorter one.")
    return run_path(name.strip().removesuffix(RUN))


def listed_runs(pattern: str = "**/*") -> list[Path]:
    """Newest first."""
    heads = sorted(runs_folder().glob(f"{pattern}{RUN}/{HEAD}"), key=lambda head: head.stat().st_mtime_ns, reverse=True)
    return [head.parent for head in heads]


@contextmanager
def journalled(seed: int) -> Iterator[Journal]:
    """A journal in the output folder, because the host wipes its temp folder when it starts."""
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_seed{seed}"
    advice = f"To go on, press R, choose it in Load Run, and connect that through Continue Run. The seed was {seed}."
    with Journal(runs_folder() / UNFINISHED / stem, keep=True, advice=advice, tell=tell) as journal:
        yield journal
    with suppress(OSError):  # the video is made; at worst its run stays where it is
        _retire(journal.folder, stem)


def _retire(folder: Path, stem: str) -> None:
    """Move a finished run among the recent ones, and delete the oldest of those.

    None of this queue's is deleted: with several seeds, no video is saved until the last is made.
    """
    queue, (target,) = get_executing_context().prompt_id, free_names(runs_folder() / RECENT / stem, RUN)
    target.parent.mkdir(exist_ok=True)
    _queues[folder.rename(target)] = queue
    for old in listed_runs(f"{RECENT}/????-??-??_??-??-??_seed*")[RECENT_RUNS:]:
        if _queues.get(old) != queue and old not in opened:
            shutil.rmtree(old)
            _queues.pop(old, None)
