"""Optical flow as nodes offer it: a choice of method, with weights from `models/optical_flow`."""

from pathlib import Path
from typing import Any

import folder_paths
from comfy.cli_args import args
from comfy_api.latest import io

from ...recap_core.errors import opencv
from ...recap_core.novelty.flow import RAFT_FILE, Flow, Raft, dis, fetch_raft, load_raft
from ...recap_core.novelty.flow_spec import MAX_FLOW_ITERATIONS, RAFT_ITERATIONS, FlowSpec
from ..sockets import OpticalFlowSocket
from .helpers import helper_patcher

FOLDER = "optical_flow"

if FOLDER not in folder_paths.folder_names_and_paths:
    folder_paths.add_model_folder_path(FOLDER, str(Path(folder_paths.models_dir, FOLDER)))


def flow_inputs(default: str = "raft") -> list[io.Input]:
    """The inputs that `open_flow` takes."""
    files = [name for name in folder_paths.get_filename_list(FOLDER) if name != RAFT_FILE]
    return [
        io.Combo.Input(
            "flow",
            options=[
                "raft",
                "dis",
                *(name for name in files if name.endswith((".pth", ".pt", ".safetensors"))),
            ],
            default=default,
            tooltip="raft: RAFT-small, as in the paper; its 4 MB are fetched once into models/optical_flow. "
            "dis: OpenCV's method, which needs no download but misses fast subjects. "
            "Or other RAFT weights from that folder.",
        ),
        io.Int.Input(
            "flow_iterations",
            default=RAFT_ITERATIONS,
            min=1,
            max=MAX_FLOW_ITERATIONS,
            advanced=True,
            tooltip="RAFT's refinement steps. The paper uses 12; 6 takes half the time.",
        ),
        OpticalFlowSocket.Input(
            "optical_flow", optional=True, tooltip="A model from Load Optical Flow Model, in place of 'flow'."
        ),
    ]


def open_flow(flow: str, flow_iterations: int, optical_flow: Any = None) -> tuple[Flow, tuple[Any, ...]]:
    """The flow function, and the patchers to pass to `load_helpers` before calling it."""
    if optical_flow is None:
        if flow == "dis":
            opencv()
            return dis, ()
        optical_flow = helper_patcher(load_raft(_weights(flow)))
    graphs = not getattr(args, "disable_cuda_graphs", False)  # the oldest host has no such flag
    return Raft(optical_flow.model, flow_iterations, graphs), (optical_flow,)


def flow_spec(flow: str, flow_iterations: int) -> FlowSpec:
    """The same choice as the command line would make it."""
    weights = folder_paths.get_full_path(FOLDER, RAFT_FILE if flow == "raft" else flow)
    return FlowSpec("dis" if flow == "dis" else "raft", weights and Path(weights), flow_iterations)


def _weights(flow: str) -> Path:
    if flow != "raft":
        return Path(folder_paths.get_full_path_or_raise(FOLDER, flow))
    found = folder_paths.get_full_path(FOLDER, RAFT_FILE)
    return Path(found) if found else fetch_raft(Path(folder_paths.get_folder_paths(FOLDER)[0]))
