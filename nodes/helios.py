"""Load Helios and Helios Sampler. Helios has no MODEL in the host, so the RECAP settings are the sampler's own."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import comfy.model_management as management
import folder_paths
from comfy_api.latest import io

from ..recap_core.devices import pick_dtype
from ..recap_core.errors import RecapError
from ..recap_core.files.digests import digest
from ..recap_core.helios.blocks import HeliosModels
from ..recap_core.helios.model import INDEX, REPO, Helios, read_index
from ..recap_core.job.build import build_request
from ..recap_core.memory.policy import MemorySettings
from ..recap_core.presets import HELIOS, MAX_GUIDANCE, MAX_STEPS
from ..recap_core.request import Tuning
from ..recap_core.spec.models import ModelSpec
from .direction import Widgets, direct
from .host.conditioning import host_prompts
from .host.helpers import load_helpers
from .host.identity import scorer_digest
from .host.sampling import made, sample
from .host.scorer import HostScorer, open_scorer
from .host.starts import AsPlanned, HostStart
from .sockets import OTHER_MODELS, StartSocket
from .widgets import (
    SAMPLER_HIDDEN,
    bank_input,
    check_size,
    positive_input,
    record_outputs,
    scorer_inputs,
    strength_input,
    video_inputs,
    video_output,
)

FOLDER = "diffusers"
OFFLOAD = {"auto": None, "on": True, "off": False}

HeliosSocket = io.Custom("RECAP_HELIOS")


class LoadedHelios(NamedTuple):
    weights: Helios
    folder: Path
    offload: bool | None
    files: str  # a digest of their sizes and times, as 28 GB would take too long to read again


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
            category=OTHER_MODELS,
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
        files = digest([(file, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(path.glob("*/*"))])
        return io.NodeOutput(
            LoadedHelios(Helios(path, pick_dtype(management.get_torch_device())), path, OFFLOAD[offload], files)
        )


class HeliosSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapHeliosSampler",
            display_name="Helios Sampler",
            category=OTHER_MODELS,
            description="Makes a video of any length with Helios, with RECAP's reinforced sink and novelty bank.",
            search_aliases=["recap", "long video"],
            inputs=[
                HeliosSocket.Input("helios", tooltip="From Load Helios."),
                positive_input(),
                io.Conditioning.Input("negative", optional=True, tooltip="Base and Mid need one; Distilled has none."),
                *video_inputs(HELIOS),
                strength_input("sink_strength"),
                bank_input(),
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
                *scorer_inputs(),
                StartSocket.Input(
                    "start", optional=True, tooltip="From Load Run or Continue Run. 'seconds' is then the total."
                ),
            ],
            hidden=SAMPLER_HIDDEN,
            is_output_node=True,
            outputs=[video_output(), *record_outputs()],
        )

    @classmethod
    def validate_inputs(cls, width: int | None, height: int | None) -> bool | str:
        return check_size(HELIOS, width, height)

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return made.fingerprint()

    @classmethod
    def execute(
        cls,
        helios: LoadedHelios,
        seconds: float,
        width: int,
        height: int,
        seed: int,
        sink_strength: float,
        bank_frames: float,
        steps: int,
        guidance: float,
        positive: list[Any] | None = None,
        negative: list[Any] | None = None,
        start: HostStart | None = None,
        **scorer_choice: Any,
    ) -> io.NodeOutput:
        backbone, device = (
            helios.weights.backbone.with_settings(steps or None, guidance or None),
            management.get_torch_device(),
        )
        memory = MemorySettings(sink_strength=sink_strength, bank_frames=bank_frames)
        widgets = Widgets(seconds, width, height, seed)
        video, prompts, begins, remarks = direct(backbone, memory, widgets, positive, start, cls.hidden)
        negative = None if isinstance(start, AsPlanned) else negative
        against = video.schedule(host_prompts(negative))[0].embeds if negative else None
        request = build_request(video, prompts, begins, negative=against)
        scorer = open_scorer(**scorer_choice) if video.has_bank else HostScorer()
        models = HeliosModels(
            helios.weights, device, scorer.maker, ModelSpec(backbone, helios.folder, scorer=scorer.spec)
        )
        management.free_memory(models.device_bytes(video), device)
        load_helpers(scorer.patchers)
        idle = ["The negative prompt has no effect at a guidance of 1."] if negative and not backbone.guided else []
        weights, tuning = digest(helios.files, scorer_digest(scorer)), Tuning(weights_in_ram=helios.offload)
        done = sample(models, weights, request, tuning, cls.hidden, [*remarks, *idle])
        return io.NodeOutput(done.video, done.result.trace, done.run, done.notes, ui=done.ui)


NODES = [LoadHelios, HeliosSampler]
