"""Autoregressive Sampler."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

from comfy_api.latest import io

from ..recap_core.chain.sound import check_sound
from ..recap_core.errors import RecapError
from ..recap_core.files.digests import digest
from ..recap_core.job.build import Reference, Restyle, build_request
from ..recap_core.memory.policy import MAX_WINDOW, MemorySettings
from ..recap_core.presets import BACKBONES, SELF_FORCING, Backbone
from ..recap_core.request import Tuning
from ..recap_core.request.inputs import Pin
from ..recap_core.vae.wan import to_vae_scale
from .direction import Widgets, direct
from .host.identity import model_digest, scorer_digest
from .host.models import check_backbone, given_latents, host_encoder, loaded, model_notes
from .host.progress import check_cancelled
from .host.sampling import made, sample
from .host.settings import ModelSettings, settings_of
from .host.starts import AsPlanned, HostStart, at_rate
from .sockets import CORE, PinsSocket, StartSocket
from .widgets import SAMPLER_HIDDEN, check_size, positive_input, record_outputs, video_inputs, video_output

AUTO = "auto"


class AutoregressiveSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapAutoregressiveSampler",
            display_name="Autoregressive Sampler",
            category=CORE,
            description="Makes and saves a video of any length from a causal Wan model, in fixed memory. "
            "Only what has changed since an earlier run is made again.",
            search_aliases=["recap", "long video", "causal sampler", "self forcing"],
            inputs=[
                io.Model.Input("model", tooltip="A causal Wan model, with or without the RECAP patches."),
                positive_input(),
                io.Vae.Input("vae", tooltip="The backbone's Wan VAE, or a lossy and quicker one such as taew2_1."),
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
                    "start",
                    optional=True,
                    tooltip="From a Start node, Load Run or Continue Run. 'seconds' is then the total.",
                ),
                PinsSocket.Input("pins", optional=True, tooltip="From Pin Reference or Carry Bank."),
                io.Video.Input(
                    "source", optional=True, tooltip="Footage to restyle under the prompt. Its sound is kept."
                ),
                io.Float.Input(
                    "strength",
                    default=Restyle.strength,
                    min=0.0,
                    max=1.0,
                    step=0.05,
                    optional=True,
                    tooltip="With a source: how far to stray from it. 0.25 and 0.5 stay close, and 1 ignores it.",
                ),
            ],
            hidden=SAMPLER_HIDDEN,
            is_output_node=True,
            outputs=[video_output(), io.Latent.Output(tooltip="Its latents, in whole blocks."), *record_outputs()],
        )

    @classmethod
    def validate_inputs(cls, width: int | None, height: int | None) -> bool | str:
        return check_size(SELF_FORCING, width, height)

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return made.fingerprint()

    @classmethod
    def execute(
        cls,
        model: Any,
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
        positive: list[Any] | None = None,
        start: HostStart | None = None,
        pins: Sequence[Pin | Reference] = (),
        source: Any = None,
        strength: float = Restyle.strength,
    ) -> io.NodeOutput:
        preset, settings, about_model = _preset(model, backbone), settings_of(model), model_notes(model)
        check_backbone(model, preset)
        footage = None if source is None else at_rate(source, preset)
        memory, widgets = (
            _memory(settings, preset, window, sink_frames, positions),
            Widgets(seconds, width, height, seed),
        )
        video, prompts, begins, remarks = direct(
            preset, memory, widgets, positive, _start(model, start), cls.hidden, footage
        )
        if footage:
            check_sound(footage, Fraction(video.frames, preset.fps))
        planned = isinstance(start, AsPlanned)  # a source then gives only its sound, which no run holds
        request = build_request(
            video,
            prompts,
            begins,
            () if planned else pins,
            source=Restyle(footage, strength) if footage and not planned else None,
            open_encoder=partial(host_encoder, vae, video),
            on_frame=check_cancelled,
        )
        weights = digest(model_digest(model), scorer_digest(settings.scorer))  # while they are still in RAM
        with loaded(model, vae, request, Tuning(measure_attention=measure_attention)) as (models, tuning):
            done = sample(models, weights, request, tuning, cls.hidden, [*about_model, *remarks], footage)
        for block in done.result.latents.split(preset.block, dim=1):  # in place, as they can take gigabytes
            block.copy_(to_vae_scale(block))
        latent = {"samples": done.result.latents[None]}
        return io.NodeOutput(done.video, latent, done.result.trace, done.run, done.notes, ui=done.ui)


def _start(model: Any, start: HostStart | None) -> HostStart | None:
    """The host's own ARVideoI2V puts its image on the model."""
    if (latents := given_latents(model)) is not None and start is not None:
        raise RecapError("The model carries the image of ARVideoI2V, and 'start' is connected too. Use one of them.")
    return start if latents is None else latents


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
