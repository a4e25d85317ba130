"""Evaluate Video."""

import json
from typing import Any

import comfy.model_management
import numpy as np
import torch
from comfy_api.latest import io
from PIL import Image
from torch import Tensor

from ..recap_core.evaluate.figures import Missing
from ..recap_core.evaluate.focus import Focus, parse_box, parse_windows
from ..recap_core.evaluate.measure import SWITCHED_OFF, Instruments, check_size, evaluate, if_available
from ..recap_core.evaluate.plots import sheet
from ..recap_core.evaluate.table import APPROXIMATION, figure_rows, figure_table, gaps
from ..recap_core.trace import Trace
from .host.checks import blame, verdict
from .host.dino import dino_sources, open_dino
from .host.errors import from_comfyui
from .host.flow import flow_inputs, open_flow
from .host.helpers import Helpers, load_helpers
from .host.progress import Progress, tell
from .host.results import Results
from .host.videos import read_video
from .sockets import INSPECT, TraceSocket

WORKING_BYTES = 2**30

_results = Results("evaluation")


def _instruments(identity_model: str, flow_choice: dict[str, Any]) -> Instruments:
    helpers = Helpers()
    flow = if_available(lambda: helpers.adopt(open_flow(**flow_choice)))
    dino = SWITCHED_OFF if identity_model == "none" else if_available(lambda: helpers.adopt(open_dino(identity_model)))
    if faults := [model.reason for model in (flow, dino) if isinstance(model, Missing) and model is not SWITCHED_OFF]:
        tell("\n".join(faults), "Evaluate Video leaves out some figures")
        _results.spoil()
    load_helpers(helpers, WORKING_BYTES)
    return Instruments(flow, dino, comfy.model_management.get_torch_device())


def _focus(reappearance: str, box: str, mask: Tensor | None = None) -> Focus:
    return Focus(
        parse_box(box) if box.strip() else None,
        None if mask is None else Image.fromarray((mask.reshape(-1, *mask.shape[-2:])[0] > 0.5).cpu().numpy()),
        parse_windows(reappearance) if reappearance.strip() else None,
    )


class Evaluate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapEvaluate",
            display_name="Evaluate Video",
            category=INSPECT,
            description="Measures identity, motion, flicker and colour drift in a video, or compares two.",
            search_aliases=["recap", "metrics", "measure drift", "compare videos", "vbench"],
            inputs=[
                io.Video.Input("video", tooltip="Any video, generated or loaded."),
                io.Combo.Input(
                    "identity_model",
                    options=[*dino_sources(), "none"],
                    tooltip="DINOv2. The default's 88 MB are fetched once. Folders in models/dinov2 are listed too.",
                ),
                io.String.Input(
                    "reappearance", default="", tooltip="Two windows to compare, in seconds, such as 3-9,16.5-24."
                ),
                io.String.Input(
                    "box", default="", tooltip="Measure identity only here: left,top,width,height in pixels."
                ),
                *flow_inputs(),
                io.Video.Input("baseline", optional=True, tooltip="A second video, to measure beside the first."),
                TraceSocket.Input("trace", optional=True, tooltip="The first video's trace, for the bank's figures."),
                io.Mask.Input("mask", optional=True, tooltip="Measure identity only where this is white."),
            ],
            outputs=[
                io.Image.Output(display_name="plots", tooltip="Stills, and each measure over time."),
                io.String.Output(display_name="figures", tooltip="The table of figures, as text."),
            ],
            is_output_node=True,
        )

    @classmethod
    def validate_inputs(cls, reappearance: str | None, box: str | None) -> bool | str:
        return blame(reappearance=verdict(_focus, reappearance, ""), box=verdict(_focus, "", box))

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _results.fingerprint()

    @classmethod
    def execute(
        cls,
        video: Any,
        identity_model: str,
        reappearance: str,
        box: str,
        baseline: Any = None,
        trace: Trace | None = None,
        mask: Tensor | None = None,
        **flow_choice: Any,
    ) -> io.NodeOutput:
        focus = _focus(reappearance, box, mask)
        given = {"video": video, "baseline": baseline}
        readers = {name: read_video(value) for name, value in given.items() if value is not None}
        for reader in readers.values():
            check_size(reader.width, reader.height, focus)

        instruments = _instruments(identity_model, flow_choice)
        advance = Progress(sum(reader.frame_count for reader in readers.values())).step
        evaluations = [
            evaluate(reader, instruments, focus, trace if name == "video" else None, name=name, on_frame=advance)
            for name, reader in readers.items()
        ]
        page, findings = sheet(evaluations), [evaluation.findings for evaluation in evaluations]
        plots = torch.from_numpy(np.array(page))[None] / 255
        table = {"rows": figure_rows(evaluations), "notes": [*map(from_comfyui, gaps(findings)), APPROXIMATION]}
        with _results.new(plots) as (folder, shown):
            page.save(folder / "sheet.png")
            (folder / "figures.json").write_text(json.dumps(table), encoding="utf-8")
        return io.NodeOutput(plots, figure_table(evaluations), ui=shown)


NODES = [Evaluate]
