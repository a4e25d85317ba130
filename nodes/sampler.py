"""Autoregressive Sampler."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io
from server import PromptServer

from ..recap_core.errors import RecapError
from ..recap_core.generate import generate
from ..recap_core.geometry import FPS, MAX_SECONDS, MAX_SIDE, PATCH, Grid, frames_for
from ..recap_core.memory.policy import MAX_WINDOW
from ..recap_core.notes import notes
from ..recap_core.presets import BACKBONES, Backbone
from ..recap_core.request import MAX_SEED, Tuning
from ..recap_core.runs import Run
from ..recap_core.vae.wan import to_vae_scale
from .host.checks import verdict
from .host.conditioning import host_prompts
from .host.models import loaded
from .host.progress import Progress, check_cancelled
from .host.settings import settings_of
from .host.videos import TempVideos
from .pins import Pins, PinsSocket, pinned
from .runs import RunSocket, journalled
from .sockets import CATEGORY, TraceSocket
from .start import Start, StartSocket

AUTO = "auto"
_videos = TempVideos()


class AutoregressiveSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        side = {
            "min": PATCH,
            "max": MAX_SIDE,
            "step": PATCH,
            "tooltip": "The backbones were trained at 832x480.",
        }
        return io.Schema(
            node_id="RecapAutoregressiveSampler",
            display_name="Autoregressive Sampler",
            category=CATEGORY,
            description="Makes a video of any length from a causal Wan model, block by block, in fixed memory.",
            search_aliases=["recap", "long video", "causal sampler", "self forcing"],
            inputs=[
                io.Model.Input("model", tooltip="A causal Wan model, with or without the RECAP patches."),
                io.Conditioning.Input("positive", tooltip="The prompt. These models take no negative one."),
                io.Vae.Input("vae", tooltip="The Wan 2.1 VAE, or taew2_1, which is quicker and lossy."),
                io.Float.Input(
                    "seconds",
                    default=60.0,
                    min=1 / FPS,
                    max=MAX_SECONDS,
                    step=0.5,
                    round=0.0001,
                    tooltip="The video's length, at 16 pictures a second. A longer run begins with the shorter one.",
                ),
                io.Int.Input("width", default=832, **side),
                io.Int.Input("height", default=480, **side),
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=MAX_SEED,
                    control_after_generate=True,
                    tooltip="Picks the noise.",
                ),
                io.Combo.Input(
                    "backbone",
                    options=[AUTO, *BACKBONES],
                    tooltip="auto takes it from Load Causal Backbone. Choose it for a model from any other loader.",
                ),
                io.Int.Input(
                    "window",
                    default=0,
                    min=0,
                    max=MAX_WINDOW,
                    advanced=True,
                    tooltip="Latent frames in attention, sink and block included. 0 is the backbone's own.",
                ),
                io.Int.Input(
                    "sink_frames",
                    default=-1,
                    min=-1,
                    max=MAX_WINDOW,
                    advanced=True,
                    tooltip="First latent frames that are kept for ever. "
                    "-1 is the backbone's own number, and at least 1 with RECAP.",
                ),
                io.Combo.Input(
                    "positions",
                    options=[AUTO, "window", "absolute"],
                    advanced=True,
                    tooltip="window keeps the sink and bank close in time; absolute lets them recede.",
                ),
                io.Boolean.Input(
                    "compile",
                    default=False,
                    advanced=True,
                    tooltip="torch.compile with CUDA graphs. The first block takes minutes.",
                ),
                io.Boolean.Input(
                    "overlap",
                    default=False,
                    advanced=True,
                    tooltip="On a GPU, decode and score beside the clean pass. It takes a little more memory.",
                ),
                io.Boolean.Input(
                    "measure_attention",
                    default=False,
                    advanced=True,
                    tooltip="Record where attention goes, for Bank Visualizer. The video stays the same.",
                ),
                StartSocket.Input(
                    "start", optional=True, tooltip="From a Start node or Continue Run. 'seconds' is then the total."
                ),
                PinsSocket.Input("pins", optional=True, tooltip="From Pin Reference or Carry Bank."),
            ],
            hidden=[io.Hidden.unique_id],
            outputs=[
                io.Video.Output(tooltip="The finished video. Save Video copies it without encoding again."),
                io.Latent.Output(tooltip="Its latents, in whole blocks."),
                TraceSocket.Output(display_name="trace", tooltip="What the bank admitted, for Bank Visualizer."),
                RunSocket.Output(display_name="run", tooltip="For Save Run, Continue Run or Carry Bank."),
                io.String.Output(display_name="notes", tooltip="When each prompt really took over, and more."),
            ],
        )

    @classmethod
    def validate_inputs(cls, width: int | None, height: int | None) -> bool | str:
        return verdict(Grid.of, width, height)

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _videos.fingerprint()

    @classmethod
    def execute(
        cls,
        model: Any,
        positive: list[Any],
        vae: Any,
        seconds: float,
        width: int,
        height: int,
        seed: int,
        backbone: str,
        window: int,
        sink_frames: int,
        positions: str,
        start: Start | None = None,
        pins: Pins = (),
        **switches: Any,
    ) -> io.NodeOutput:
        memory = settings_of(model).memory
        sizes: dict[str, Any] = {
            "window": window or None,
            "sink_frames": None if sink_frames < 0 else sink_frames,
            "positions": None if positions == AUTO else positions,
        }
        request = (start or Start()).request(
            vae,
            host_prompts(positive),
            pictures=frames_for(seconds),
            width=width,
            height=height,
            seed=seed,
            backbone=_preset(model, backbone),
            memory=replace(memory, **sizes),
        )
        request = pinned(request, pins, vae)
        said, progress = "\n".join(notes(request)), Progress(request.blocks)
        if said:
            PromptServer.instance.send_progress_text(said, cls.hidden.unique_id)
        with (
            loaded(model, vae, request, Tuning(**switches)) as (models, tuning),
            _videos.new() as (path, video),
            journalled(seed) as journal,
        ):
            result = generate(
                models,
                request,
                path,
                tuning=tuning,
                on_block=lambda block: progress.reach(block.index + 1, block.last_frame),
                on_stage=check_cancelled,
                journal=journal,
            )
            run = Run.load(journal.folder)
        return io.NodeOutput(video, {"samples": to_vae_scale(result.latents)[None]}, result.trace, run, said)


def _preset(model: Any, choice: str) -> Backbone:
    name = settings_of(model).backbone if choice == AUTO else choice
    if name is None:
        raise RecapError(
            "This model did not come from Load Causal Backbone, and its weights do not say which backbone "
            "it is. Choose one in the sampler's 'backbone'."
        )
    return BACKBONES[name]


NODES = [AutoregressiveSampler]
