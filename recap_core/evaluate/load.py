"""Loading the models that measure, outside ComfyUI."""

from dataclasses import dataclass
from functools import partial

from ..devices import pick_device
from ..dino import DINO_REPO, load_dino
from ..job.load import load_flow
from ..novelty.flow_spec import FlowSpec
from .measure import SWITCHED_OFF, Instruments, if_available

NO_MODEL = "none"


@dataclass(frozen=True)
class MeasureSpec:
    flow: FlowSpec
    identity: str | None = None  # a DINOv2 folder or hub name, or NO_MODEL; None is the published one
    device: str | None = None


def load_instruments(spec: MeasureSpec) -> Instruments:
    """A default model that cannot be had is done without. One that the user named must load."""
    device = pick_device(spec.device)
    open_flow = partial(load_flow, spec.flow, device)
    flow = open_flow() if spec.flow.weights else if_available(open_flow)
    if spec.identity == NO_MODEL:
        return Instruments(flow, SWITCHED_OFF, device)
    open_dino = partial(load_dino, spec.identity or DINO_REPO, device)
    return Instruments(flow, open_dino() if spec.identity else if_available(open_dino), device)
