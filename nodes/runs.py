"""Saving, loading and continuing runs."""

from typing import Any

from comfy_api.latest import io

from ..recap_core.errors import RecapError
from ..recap_core.paths import RUN, free_names
from ..recap_core.runs import Run
from ..recap_core.timeline import parse_time
from .host.checks import verdict
from .host.runs import held, listed_runs, new_run_stem, run_path, runs_folder
from .host.starts import AsPlanned
from .sockets import RUNS, RunSocket, StartSocket


class SaveRun(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapSaveRun",
            display_name="Save Run",
            category=RUNS,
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
        return io.NodeOutput(ui={"recap_text": [f"Saved as {folder.relative_to(runs_folder()).as_posix()}"]})


class LoadRun(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapLoadRun",
            display_name="Load Run",
            category=RUNS,
            description="Opens a run from output/runs: one that was saved, or one that a sampler kept.",
            search_aliases=["recap", "resume", "recover"],
            inputs=[
                io.Combo.Input(
                    "name",
                    options=[folder.relative_to(runs_folder()).as_posix() for folder in listed_runs()],
                    tooltip="Newest first. Press R to refresh the list.",
                )
            ],
            outputs=[
                RunSocket.Output(display_name="run", tooltip="For Continue Run, Carry Bank or Export Video."),
                StartSocket.Output(
                    display_name="start",
                    tooltip="For the sampler's 'start': finishes the run with its own prompts, seed and length.",
                ),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str) -> Any:
        return run_path(name).stat().st_mtime_ns

    @classmethod
    def execute(cls, name: str) -> io.NodeOutput:
        run = held(Run.load(run_path(name)), run_path(name))
        return io.NodeOutput(run, AsPlanned(run))


class ContinueRun(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapContinueRun",
            display_name="Continue Run",
            category=RUNS,
            description="Goes on from a run with the sampler's length, seed and prompts: from its end, from a time, "
            "or for one shot only.",
            search_aliases=["recap", "resume", "extend video", "branch"],
            inputs=[
                RunSocket.Input("run", tooltip="From Load Run, or from another sampler."),
                io.String.Input(
                    "branch_at", default="", tooltip="A time such as 0:20 to go on from. Empty is the run's end."
                ),
                io.Boolean.Input(
                    "one_shot",
                    default=False,
                    optional=True,
                    tooltip="Make only the shot that shows at that time again, and keep the shots after its next cut.",
                ),
            ],
            outputs=[StartSocket.Output(display_name="start", tooltip="For the sampler's 'start'.")],
        )

    @classmethod
    def validate_inputs(cls, branch_at: str | None) -> bool | str:
        return verdict(lambda time: time.strip() and parse_time(time), branch_at)

    @classmethod
    def execute(cls, run: Run, branch_at: str, one_shot: bool = False) -> io.NodeOutput:
        if one_shot and not branch_at.strip():
            raise RecapError("To make one shot again, give a time within it as 'branch_at'.")
        if one_shot:
            return io.NodeOutput(run.retaken(parse_time(branch_at)))
        return io.NodeOutput(run.until(parse_time(branch_at)) if branch_at.strip() else run)


NODES = [SaveRun, LoadRun, ContinueRun]
