"""Runs in the host's output folder: those that users name, and those that the samplers keep for reuse."""

import asyncio
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import folder_paths
from aiohttp import web
from server import PromptServer

from ...recap_core.errors import RecapError
from ...recap_core.files.blocks import KeptBlock
from ...recap_core.notes import describe
from ...recap_core.paths import RUN
from ...recap_core.runs import HEAD, Run, glance
from ...recap_core.runs.store import RunStore
from .errors import from_comfyui
from .watched import Watched

AUTO = "auto"
LIMIT_GB = 10.0  # about an hour of 832x480
MAX_NAME = 200  # file systems take 255 bytes, and a number and a suffix are added
_held = Watched()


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


def listed_runs() -> list[Path]:
    """Newest first."""
    heads = sorted(runs_folder().glob(f"**/*{RUN}/{HEAD}"), key=lambda head: head.stat().st_mtime_ns, reverse=True)
    return [head.parent for head in heads]


def store() -> RunStore:
    limit = os.environ.get("RECAP_RUNS_GB", LIMIT_GB)
    try:
        return RunStore(runs_folder() / AUTO, float(limit) * 1e9)
    except ValueError:
        raise RecapError(f"RECAP_RUNS_GB is a number of gigabytes, not {limit!r}.") from None


def held(run: Run, folder: Path) -> Run:
    """The run, whose folder is not pruned while it, or a branch of it, is in the host's hands."""
    for block in (*run.kept[:1], *run.kept[-1:]):
        _held.watch(block, folder)
    return run


def prune(needed: Iterable[KeptBlock] = ()) -> None:
    """A run that holds one of these blocks, or that a running or queued job names, is wanted too."""
    running, queued = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    nodes = (node for job in (*running, *queued) for node in job[2].values())
    wanted = _held.files | {block.where.parent for block in needed if isinstance(block.where, Path)}
    for name in (node["inputs"].get("name") for node in nodes if node.get("class_type") == "RecapLoadRun"):
        with suppress(RecapError):
            wanted |= {run_path(name)} if isinstance(name, str) else set()
    with suppress(OSError):  # at worst the store is larger than it should be
        store().prune(wanted)


@PromptServer.instance.routes.get("/recap/run")
async def _described(request: Any) -> web.Response:
    """What Load Run shows of the run called `name`, as plain text. If it cannot be opened, that is why."""
    try:
        text = describe(*await asyncio.to_thread(glance, run_path(request.query.get("name", ""))))
    except (RecapError, OSError) as error:
        text = from_comfyui(error)
    return web.Response(text=text)
