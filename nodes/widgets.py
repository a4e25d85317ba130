"""Inputs and outputs that mean the same on several nodes."""

from comfy_api.latest import io

from ..recap_core.geometry import MAX_SECONDS, MAX_SIDE
from ..recap_core.memory.policy import MAX_BANK_FRAMES, MAX_STRENGTH, MIN_STRENGTH, MemorySettings
from ..recap_core.novelty.admission import ADMISSIONS
from ..recap_core.presets import Backbone
from ..recap_core.spec.seeds import MAX_SEED
from .host.checks import verdict
from .host.dino import dino_sources
from .host.flow import flow_inputs
from .sockets import RunSocket, TraceSocket

SAMPLER_HIDDEN = [io.Hidden.unique_id, io.Hidden.prompt, io.Hidden.extra_pnginfo]


def positive_input() -> io.Input:
    return io.Conditioning.Input("positive", optional=True, tooltip="The prompt. A continued run can do without one.")


def video_inputs(backbone: Backbone) -> list[io.Input]:
    """What `direction.Widgets` holds."""
    side = "0 is the size that the model was trained at, or that of the source video or the run."
    return [
        io.Float.Input(
            "seconds",
            default=0.0,
            min=0.0,
            max=MAX_SECONDS,
            step=0.5,
            round=0.0001,
            tooltip="The whole length. 0 is a minute, or the length of the source video or the run. "
            "Try a few seconds first: a longer video reuses them.",
        ),
        *(
            io.Int.Input(name, default=0, min=0, max=MAX_SIDE, step=backbone.side_step, tooltip=side)
            for name in ("width", "height")
        ),
        io.Int.Input("seed", default=0, min=0, max=MAX_SEED, control_after_generate=True, tooltip="Picks the noise."),
    ]


def check_size(backbone: Backbone, width: int | None, height: int | None) -> bool | str:
    """A sampler's `validate_inputs`."""
    return verdict(lambda *sides: backbone.grid(*(side or backbone.side_step for side in sides)), width, height)


def strength_input(name: str) -> io.Input:
    return io.Float.Input(
        name,
        default=MemorySettings.sink_strength,
        min=MIN_STRENGTH,
        max=MAX_STRENGTH,
        step=0.01,
        tooltip="How many times the first frame counts (lambda). The paper uses 5; above 8, motion suffers. "
        "At 1 it is not reinforced.",
    )


def bank_input() -> io.Input:
    return io.Float.Input(
        "bank_frames",
        default=MemorySettings.bank_frames,
        min=0.0,
        max=MAX_BANK_FRAMES,
        step=0.05,
        tooltip="The bank's size in latent frames' worth of patches (1 is 1,560 at 832x480), and 0 is off. "
        "In the paper, 0.25 to 4 score alike and 8 is worse.",
    )


def scorer_inputs() -> list[io.Input]:
    """What `host.scorer.open_scorer` takes."""
    return [
        *flow_inputs(),
        io.Boolean.Input(
            "entry_boost",
            default=False,
            optional=True,
            advanced=True,
            tooltip="Favour a subject that crosses the frame's border. This goes beyond the paper.",
        ),
        io.Boolean.Input(
            "every_picture",
            default=False,
            optional=True,
            advanced=True,
            tooltip="Follow all four frames of each latent frame, at four times the flow's cost.",
        ),
        io.Combo.Input(
            "admission",
            options=list(ADMISSIONS),
            optional=True,
            tooltip="What enters the bank. flow is the paper's rule. "
            "unseen keeps what the sink and the bank lack, with no weights: choose it to fill the bank with the cast, "
            "or for a subject that fades in. random, recent and dino are for comparison.",
        ),
        io.Combo.Input(
            "dino_model",
            options=list(dino_sources()),
            optional=True,
            advanced=True,
            tooltip="For dino. The default's 88 MB are fetched once. Folders in models/dinov2 are listed too.",
        ),
    ]


def video_output() -> io.Output:
    return io.Video.Output(tooltip="The finished video, which is already saved in output/recap.")


def record_outputs() -> list[io.Output]:
    return [
        TraceSocket.Output(display_name="trace", tooltip="What the bank admitted, for Bank Visualizer."),
        RunSocket.Output(display_name="run", tooltip="For Save Run, Continue Run or Carry Bank."),
        io.String.Output(display_name="notes", tooltip="When each prompt really took over, and more."),
    ]
