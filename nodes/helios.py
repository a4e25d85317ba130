"""Load Helios and Helios Sampler. Helios has no MODEL in the host, so the RECAP settings are the sampler's own."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import comfy.model_management as management
import folder_paths
from comfy_api.latest import io
from torch import Tensor

from ..recap_core.devices import pick_dtype
from ..recap_core.errors import RecapError
from ..recap_core.files.names import PARTIAL, free_names
from ..recap_core.geometry import MAX_SECONDS, MAX_SIDE
from ..recap_core.helios.generate import generate, working_bytes
from ..recap_core.helios.model import INDEX, REPO, Helios, read_index
from ..recap_core.helios.request import (
    FPS,
    HEIGHT,
    MAX_GUIDANCE,
    MAX_STEPS,
    SIDE_STEP,
    WIDTH,
    HeliosRequest,
    check_sides,
    frames_for,
)
from ..recap_core.helios.rollout import Chunk
from ..recap_core.memory.policy import MAX_BANK_FRAMES, MAX_STRENGTH, MIN_STRENGTH, MemorySettings
from ..recap_core.novelty.scorer import FlowScorer, NoveltySettings
from ..recap_core.request import MAX_SEED
from .host.checks import verdict
from .host.conditioning import host_prompts
from .host.flow import flow_inputs, open_flow
from .host.helpers import load_helpers
from .host.progress import Progress, tell
from .host.videos import TempVideos
from .sockets import CATEGORY, TraceSocket

FOLDER = "diffusers"
OFFLOAD = {"auto": None, "on": True, "off": False}

HeliosSocket = io.Custom("RECAP_HELIOS")
_videos = TempVideos()


def _folders() -> dict[str, Path]:
    """The Helios folders in models/diffusers, or one level below. A workflow can name no other."""
    found: dict[str, Path] = {}
    for root in map(Path, folder_paths.get_folder_paths(FOLDER)):
        for index in sorted([*root.glob(f"*/{INDEX}"), *root.glob(f"*/*/{INDEX}")]):
            with suppress(RecapError):
                read_index(index.parent)
                found.setdefault(index.parent.relative_to(root).as_posix(), index.parent)
    return found


class LoadHelios(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapLoadHelios",
            display_name="Load Helios",
            category=CATEGORY,
            description="Loads Helios 14B (Base, Mid or Distilled) from models/diffusers. It needs diffusers.",
            inputs=[
                io.Combo.Input("folder", options=list(_folders()), tooltip=f"A copy of {REPO}, or of Mid or Base."),
                io.Combo.Input(
                    "offload",
                    options=list(OFFLOAD),
                    tooltip="Keep the 28 GB of weights in RAM and bring each layer to the GPU in turn. "
                    "auto does so if they would not fit.",
                ),
            ],
            outputs=[HeliosSocket.Output(display_name="helios")],
        )

    @classmethod
    def execute(cls, folder: str, offload: str) -> io.NodeOutput:
        if (path := _folders().get(folder)) is None:
            raise RecapError(f"There is no Helios folder named {folder!r} in models/{FOLDER}. Download {REPO} there.")
        return io.NodeOutput((Helios(path, pick_dtype(management.get_torch_device())), OFFLOAD[offload]))


class HeliosSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        side = {"min": SIDE_STEP, "max": MAX_SIDE, "step": SIDE_STEP, "tooltip": "Helios was trained at 640x384."}
        return io.Schema(
            node_id="RecapHeliosSampler",
            display_name="Helios Sampler",
            category=CATEGORY,
            description="Makes a video of any length with Helios, with RECAP's reinforced sink and novelty bank.",
            search_aliases=["recap", "long video"],
            inputs=[
                HeliosSocket.Input("helios", tooltip="From Load Helios."),
                io.Conditioning.Input("positive", tooltip="From Wan's text encoder, UMT5."),
                io.Conditioning.Input("negative", optional=True, tooltip="Base and Mid need one; Distilled has none."),
                io.Float.Input(
                    "seconds",
                    default=60.0,
                    min=1 / FPS,
                    max=MAX_SECONDS,
                    step=0.5,
                    round=0.0001,
                    tooltip="At 24 pictures a second. A longer run begins with the shorter one.",
                ),
                io.Int.Input("width", default=WIDTH, **side),
                io.Int.Input("height", default=HEIGHT, **side),
                io.Int.Input(
                    "seed", default=0, min=0, max=MAX_SEED, control_after_generate=True, tooltip="Picks the noise."
                ),
                io.Float.Input(
                    "sink_strength",
                    default=MemorySettings.sink_strength,
                    min=MIN_STRENGTH,
                    max=MAX_STRENGTH,
                    step=0.5,
                    round=0.01,
                    tooltip="Multiplies the attention on the first frame. 1 is off.",
                ),
                io.Float.Input(
                    "bank_frames",
                    default=MemorySettings.bank_frames,
                    min=0,
                    max=MAX_BANK_FRAMES,
                    step=0.25,
                    round=0.001,
                    tooltip="The bank's size, in frames' worth of patches. 0 is off.",
                ),
                io.Int.Input(
                    "steps",
                    default=0,
                    min=0,
                    max=MAX_STEPS,
                    advanced=True,
                    tooltip="In each stage. 0 is the model's own: 50 for Base, 20 for Mid, 2 for Distilled.",
                ),
                io.Float.Input(
                    "guidance",
                    default=0.0,
                    min=0,
                    max=MAX_GUIDANCE,
                    step=0.5,
                    advanced=True,
                    tooltip="For Base and Mid. 0 is their own, 5.",
                ),
                *flow_inputs(),
            ],
            outputs=[
                io.Video.Output(),
                TraceSocket.Output(display_name="trace", tooltip="What the bank admitted, for Bank Visualizer."),
            ],
        )

    @classmethod
    def validate_inputs(cls, width: int | None, height: int | None) -> bool | str:
        return verdict(check_sides, width, height)

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _videos.fingerprint()

    @classmethod
    def execute(
        cls,
        helios: tuple[Helios, bool | None],
        positive: list[Any],
        seconds: float,
        width: int,
        height: int,
        seed: int,
        sink_strength: float,
        bank_frames: float,
        steps: int,
        guidance: float,
        negative: list[Any] | None = None,
        **flow_choice: Any,
    ) -> io.NodeOutput:
        (model, offload), device = helios, management.get_torch_device()
        request = HeliosRequest(
            model.variant.with_settings(steps or None, guidance or None),
            _one_prompt(positive),
            None if negative is None else _one_prompt(negative),
            frames_for(seconds),
            width,
            height,
            seed,
            MemorySettings(sink_strength=None if sink_strength == 1 else sink_strength, bank_frames=bank_frames),
        )
        flow, patchers = open_flow(**flow_choice) if bank_frames else (None, ())
        management.free_memory(model.weight_bytes + working_bytes(model, request), device)
        load_helpers(patchers)
        scorer = FlowScorer(flow, NoveltySettings()) if flow else None
        progress = Progress(request.steps)

        def show(chunk: Chunk) -> None:
            progress.show(chunk.frames[-1].numpy())

        # In the output folder, because the host wipes its temp folder when it starts.
        (partial,) = free_names(Path(folder_paths.get_output_directory(), f"helios_seed{seed}"), PARTIAL)
        with _videos.new() as (path, video):
            trace = generate(
                model,
                request,
                path,
                device,
                scorer,
                offload=offload,
                on_step=progress.step,
                on_chunk=show,
                partial=partial,
                tell=tell,
            )
        return io.NodeOutput(video, trace)


def _one_prompt(conditioning: list[Any]) -> Tensor:
    prompts = host_prompts(conditioning)
    if [prompt.frame for prompt in prompts] != [0]:
        raise RecapError("Helios Sampler takes one prompt for the whole video, not a timeline.")
    return prompts[0].embeds


NODES = [LoadHelios, HeliosSampler]
