"""Saving, loading and continuing runs."""

from typing import Any

from comfy_api.latest import io, ui

from ..recap_core.files.names import RUN, free_names
from ..recap_core.runs import Run
from ..recap_core.timeline import parse_time
from .host.checks import verdict
from .host.runs import listed_runs, new_run_stem, opened, run_path, runs_folder
from .sockets import CATEGORY, RunSocket, StartSocket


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
        return verdict(new_run_stem, name)

    @classmethod
    def execute(cls, run: Run, name: str) -> io.NodeOutput:
        (folder,) = free_names(new_run_stem(name), RUN)
        run.save(folder)
        return io.NodeOutput(ui=ui.PreviewText(folder.relative_to(runs_folder()).as_posix()))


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
                    options=[folder.relative_to(runs_folder()).as_posix() for folder in listed_runs()],
                    tooltip="Newest first. Press R to refresh the list.",
                )
            ],
            outputs=[RunSocket.Output(display_name="run")],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str) -> Any:
        return run_path(name).stat().st_mtime_ns

    @classmethod
    def execute(cls, name: str) -> io.NodeOutput:
        opened.add(folder := run_path(name))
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
        return io.NodeOutput(run.until(parse_time(branch_at)) if branch_at.strip() else run)


NODES = [SaveRun, LoadRun, ContinueRun]
