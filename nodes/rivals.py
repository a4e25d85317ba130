"""Rival Memory."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..recap_core.memory import POLICIES
from .host.settings import settings_of, with_settings
from .sockets import OTHER_MODELS


class RivalMemory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapRivalMemory",
            display_name="Rival Memory",
            category=OTHER_MODELS,
            description="Another published long-video memory, with its authors' defaults, in the place of RECAP.",
            search_aliases=["deep forcing", "memrope", "rolling sink"],
            inputs=[
                io.Model.Input("model", tooltip="A causal Wan model, without the two RECAP nodes."),
                io.Combo.Input(
                    "memory",
                    options=[name for name in POLICIES if name != "recap"],
                    tooltip="deep-forcing keeps the first 10 latent frames and the tokens that attention favours. "
                    "memrope keeps two running averages. rolling-sink replays the opening seconds.",
                ),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, model: Any, memory: str) -> io.NodeOutput:
        return io.NodeOutput(with_settings(model, memory=replace(settings_of(model).memory, policy=memory)))


NODES = [RivalMemory]
