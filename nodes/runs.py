"""Runs in the host's output folder: the sampler's journal, and saving, loading and continuing."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import folder_paths
from comfy_api.latest import io, ui
from comfy_execution.utils import get_executing_context

from ..recap_core.errors import RecapError
from ..recap_core.files.names import RUN, free_names
from ..recap_core.journal import Journal
from ..recap_core.runs import HEAD, Run
from ..recap_core.timeline import parse_time
from .host.checks import verdict
from .host.progress import tell
from .sockets import CATEGORY
from .start import Start, StartSocket

RunSocket = io.Custom("RECAP_RUN")

UNFINISHED, RECENT = "unfinished", "recent"
MAX_NAME = 200  # file systems take 255 bytes, and a number and a suffix are added
RECENT_RUNS = 3  # finished runs that stay though nobody saved them, in case what follows the sampler fails
_queues: dict[Path, str] = {}  # the queued prompt that made each of them
_opened: set[Path] = set()  # by Load Run: a workflow that tries several branches needs its run every time


def _root() -> Path:
    return Path(folder_paths.get_output_directory(), "runs")


def _inside(name: str) -> Path:
    """A name from a workflow, which may be a stranger's, as a place under the runs folder."""
    parts = PureWindowsPath(name.strip()).parts  # which knows both slashes, and drives
    if not parts or any(not part.strip(". ") or set(part) & set('\\/:*?"<>|\0') for part in parts):
        raise RecapError(f"{name!r} is not the name of a run in ComfyUI's output/runs folder.")
    return _root().joinpath(*parts)


def _new_stem(name: str) -> Path:
    if re.search(r"[\0-\x1f\ud800-\udfff]", name) or len(name.encode()) > MAX_NAME:
        raise RecapError(f"A run's name is one line of at most {MAX_NAME} bytes. Choose a plainer or shorter one.")
    return _inside(name.strip().removesuffix(RUN))


def _listed(pattern: str = "**/*") -> list[Path]:
    """Newest first."""
    heads = sorted(_root().glob(f"{pattern}{RUN}/{HEAD}"), key=lambda head: head.stat().st_mtime_ns, reverse=True)
    return [head.parent for head in heads]


@contextmanager
def journalled(seed: int) -> Iterator[Journal]:
    """A journal in the output folder, because the host wipes its temp folder when it starts."""
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_seed{seed}"
    advice = f"To go on, press R, choose it in Load Run, and connect that through Continue Run. The seed was {seed}."
    with Journal(_root() / UNFINISHED / stem, keep=True, advice=advice, tell=tell) as journal:
        yield journal
    with suppress(OSError):  # the video is made; at worst its run stays where it is
        _retire(journal.folder, stem)


def _retire(folder: Path, stem: str) -> None:
    """Move a finished run among the recent ones, and delete the oldest of those.

    None of this queue's is deleted: with several seeds, no video is saved until the last is made.
    """
    queue, (target,) = get_executing_context().prompt_id, free_names(_root() / RECENT / stem, RUN)
    target.parent.mkdir(exist_ok=True)
    _queues[folder.rename(target)] = queue
    for old in _listed(f"{RECENT}/????-??-??_??-??-??_seed*")[RECENT_RUNS:]:
        if _queues.get(old) != queue and old not in _opened:
            shutil.rmtree(old)
            _queues.pop(old, None)


class SaveRun(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapSaveRun",
            display_name="Save Run",
            category=CATEGORY,
            description="Keeps a run in output/runs, to continue, branch or carry its bank later.",
            search_aliases=["recap", "checkpoint", "save state"],
            inputs=[
                RunSocket.Input("run", tooltip="The sampler's run."),
                io.String.Input("name", default="take", tooltip="It is numbered if a run has that name already."),
            ],
            is_output_node=True,
        )

    @classmethod
    def validate_inputs(cls, name: str | None) -> bool | str:
        return verdict(_new_stem, name)

    @classmethod
    def execute(cls, run: Run, name: str) -> io.NodeOutput:
        (folder,) = free_names(_new_stem(name), RUN)
        run.save(folder)
        return io.NodeOutput(ui=ui.PreviewText(folder.relative_to(_root()).as_posix()))


class LoadRun(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapLoadRun",
            display_name="Load Run",
            category=CATEGORY,
            description="Opens a saved, recent or unfinished run from output/runs.",
            search_aliases=["recap", "resume", "recover"],
            inputs=[
                io.Combo.Input(
                    "name",
                    options=[folder.relative_to(_root()).as_posix() for folder in _listed()],
                    tooltip="Newest first. Press R to refresh the list.",
                )
            ],
            outputs=[RunSocket.Output(display_name="run")],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str) -> Any:
        return _inside(name).stat().st_mtime_ns

    @classmethod
    def execute(cls, name: str) -> io.NodeOutput:
        _opened.add(folder := _inside(name))
        return io.NodeOutput(Run.load(folder))


class ContinueRun(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapContinueRun",
            display_name="Continue Run",
            category=CATEGORY,
            description="Goes on from a run as if it had never stopped, or branches with another prompt or seed.",
            search_aliases=["recap", "resume", "extend video", "branch"],
            inputs=[
                RunSocket.Input("run", tooltip="From Load Run, or from another sampler."),
                io.String.Input(
                    "branch_at", default="", tooltip="A time such as 0:20 to go on from. Empty is the run's end."
                ),
            ],
            outputs=[StartSocket.Output(display_name="start", tooltip="For the sampler's 'start'.")],
        )

    @classmethod
    def validate_inputs(cls, branch_at: str | None) -> bool | str:
        return verdict(lambda time: time.strip() and parse_time(time), branch_at)

    @classmethod
    def execute(cls, run: Run, branch_at: str) -> io.NodeOutput:
        return io.NodeOutput(Start(run=run.until(parse_time(branch_at)) if branch_at.strip() else run))


NODES = [SaveRun, LoadRun, ContinueRun]
