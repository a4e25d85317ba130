"""Autoregressive Sampler."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from comfy_api.latest import io

from ..recap_core.errors import RecapError
from ..recap_core.job.build import Reference, Start, build_request
from ..recap_core.memory.policy import MAX_WINDOW, MemorySettings
from ..recap_core.presets import BACKBONES, SELF_FORCING, Backbone
from ..recap_core.request import Pin, Tuning
from ..recap_core.spec.video import VideoSpec
from ..recap_core.vae.wan import to_vae_scale
from .host.checks import verdict
from .host.conditioning import host_prompts
from .host.models import host_encoder, loaded
from .host.progress import check_cancelled
from .host.sampling import sample, videos
from .host.settings import ModelSettings, settings_of
from .host.starts import VideoStart, start_for
from .sockets import CATEGORY, PinsSocket, StartSocket
from .widgets import record_outputs, video_inputs, video_output

AUTO = "auto"


class AutoregressiveSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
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
                *video_inputs(SELF_FORCING),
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
            outputs=[video_output(), io.Latent.Output(tooltip="Its latents, in whole blocks."), *record_outputs()],
        )

    @classmethod
    def validate_inputs(cls, width: int | None, height: int | None) -> bool | str:
        return verdict(SELF_FORCING.grid, width, height)

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return videos.fingerprint()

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
        measure_attention: bool,
        start: Start | VideoStart | None = None,
        pins: Sequence[Pin | Reference] = (),
    ) -> io.NodeOutput:
        preset = _preset(model, backbone)
        memory = _memory(settings_of(model), preset, window, sink_frames, positions)
        video = VideoSpec(preset, seconds, width, height, seed, memory)
        request = build_request(
            video,
            host_prompts(positive),
            start_for(start, preset),
            pins,
            open_encoder=partial(host_encoder, vae, video),
            on_frame=check_cancelled,
        )
        with loaded(model, vae, request, Tuning(measure_attention=measure_attention)) as (models, tuning):
            made = sample(models, request, tuning, cls.hidden.unique_id)
        latent = {"samples": to_vae_scale(made.result.latents)[None]}
        return io.NodeOutput(made.video, latent, made.result.trace, made.run, made.notes)


def _memory(settings: ModelSettings, backbone: Backbone, window: int, sink: int, positions: Any) -> MemorySettings:
    memory = settings.memory
    only_keeps = settings.wants_sink and memory == replace(memory, policy="recap", sink_strength=1, bank_frames=0)
    own_sink = 1 if only_keeps and not backbone.sink else None
    return replace(
        memory,
        window=window or None,
        sink_frames=own_sink if sink < 0 else sink,
        positions=None if positions == AUTO else positions,
    )


def _preset(model: Any, choice: str) -> Backbone:
    name = settings_of(model).backbone if choice == AUTO else choice
    if name is None:
        raise RecapError(
            "This model did not come from Load Causal Backbone, and its weights do not say which backbone "
            "it is. Choose one in the sampler's 'backbone'."
        )
    return BACKBONES[name]


NODES = [AutoregressiveSampler]
