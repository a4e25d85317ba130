"""Pinning a reference into the bank, and carrying a run's bank into a new shot."""

from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..recap_core.errors import RecapError
from ..recap_core.job.build import Reference
from ..recap_core.pins import carry_bank, masked
from ..recap_core.request.inputs import Pin
from ..recap_core.runs import Run
from ..recap_core.timeline import parse_time
from .host.checks import verdict
from .host.conditioning import host_prompts
from .host.starts import HostFrames
from .sockets import DIRECTING, PinsSocket, RunSocket

Pins = tuple[Pin | Reference, ...]
AT_ONCE = "0:00"


def _schema(node_id: str, name: str, description: str, *inputs: io.Input) -> io.Schema:
    return io.Schema(
        node_id=node_id,
        display_name=name,
        category=DIRECTING,
        description=f"{description} Tried on the miniature model only.",
        search_aliases=["recap", "character reference", "identity", "remember"],
        is_experimental=True,
        inputs=[
            *inputs,
            PinsSocket.Input("pins", optional=True, tooltip="Other pins to keep as well."),
            io.String.Input(
                "time", default=AT_ONCE, optional=True, tooltip="When it enters the bank: 12, 12s or 0:12."
            ),
        ],
        outputs=[PinsSocket.Output(display_name="pins", tooltip="For the sampler's 'pins'.")],
    )


def _surrounds(mask: Tensor) -> bool:
    """Load Image marks a painted subject and a cut-out's background alike. The background has most of the edge."""
    edge = torch.cat([mask[..., 0, :], mask[..., -1, :], mask[..., 0], mask[..., -1]], dim=-1)
    return bool(edge.mean() > 0.5)


class _Timed(io.ComfyNode):
    @classmethod
    def validate_inputs(cls, time: str | None = None) -> bool | str:
        return verdict(parse_time, time)


class PinReference(_Timed):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "RecapPinReference",
            "Pin Reference",
            "Keeps an image, or its masked part, in the bank from a given time to the end.",
            io.Image.Input("image", tooltip="One image, with the subject about as large as it should appear."),
            io.Mask.Input("mask", optional=True, tooltip="The subject. Without it, or if it is empty, all is pinned."),
            io.Mask.Input(
                "transparency",
                optional=True,
                tooltip="What to leave out. With Load Image's MASK on both, a cut-out and a painted subject both work.",
            ),
            io.Conditioning.Input(
                "description",
                optional=True,
                tooltip="What the image shows. Connect it if the prompt at its time leaves the subject out.",
            ),
        )

    @classmethod
    def execute(
        cls,
        image: Tensor,
        mask: Tensor | None = None,
        transparency: Tensor | None = None,
        description: list[Any] | None = None,
        pins: Pins = (),
        time: str = AT_ONCE,
    ) -> io.NodeOutput:
        if len(image) != 1:
            raise RecapError(f"Pin Reference takes one image, not {len(image)}. Chain a node for each.")
        prompts = host_prompts(description or [])
        if len(prompts) > 1:
            raise RecapError(f"The description is a timeline of {len(prompts)} prompts. An image takes one prompt.")
        if mask is not None and transparency is not None and torch.equal(mask, transparency):
            mask, transparency = (None, mask) if _surrounds(mask) else (mask, None)
        (still,) = HostFrames.of(image, transparency)
        if mask is not None and mask.any():  # Load Image gives an empty mask where nothing was painted
            still = masked(still, next(iter(HostFrames(mask.reshape(-1, *mask.shape[-2:])))))
        return io.NodeOutput((*pins, Reference(still, prompts[0].embeds if prompts else None, parse_time(time))))


class CarryBank(_Timed):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "RecapCarryBank",
            "Carry Bank",
            "Brings what one run's bank held into a new shot, so that its cast can return.",
            RunSocket.Input("run", tooltip="From a sampler or Load Run, at the new shot's size."),
            io.Float.Input(
                "share", default=1.0, min=0.0, max=1.0, step=0.05, tooltip="How much of the bank, best patches first."
            ),
        )

    @classmethod
    def execute(cls, run: Run, share: float, pins: Pins = (), time: str = AT_ONCE) -> io.NodeOutput:
        return io.NodeOutput((*pins, *carry_bank(run, share, parse_time(time))))


NODES = [PinReference, CarryBank]
