"""Demo Story."""

import comfy.sd
from comfy_api.latest import io

from ..recap_core.files import read_tensors
from ..recap_core.mini import VAE
from ..recap_core.mini.story import Story
from ..recap_core.mini.world import SCENES
from .host.conditioning import host_conditioning
from .sockets import OTHER_MODELS


class DemoStory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapDemoStory",
            display_name="Demo Story",
            category=OTHER_MODELS,
            description="The prompts and the VAE of the built-in miniature test model: a ball leaves and returns.",
            search_aliases=["recap", "mini", "check install"],
            inputs=[io.Combo.Input("scene", options=list(SCENES), tooltip="The miniature knows only these.")],
            outputs=[
                io.Conditioning.Output(tooltip="Four shots with cuts between them, 14 seconds in all."),
                io.Vae.Output(tooltip="A narrow Wan VAE. It suits the miniature only."),
            ],
        )

    @classmethod
    def execute(cls, scene: str) -> io.NodeOutput:
        return io.NodeOutput(host_conditioning(Story(scene).prompts()), comfy.sd.VAE(sd=read_tensors(VAE)))


NODES = [DemoStory]
