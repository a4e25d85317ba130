"""The nodes: schemas, and all that touches the host. The work itself is in `recap_core`."""

from comfy_api.latest import ComfyExtension, io

from . import (
    chain,
    demo,
    evaluate,
    export,
    helios,
    loader,
    patches,
    pins,
    rivals,
    runs,
    sampler,
    start,
    timeline,
    visualizer,
)
from .host.errors import explained

MODULES = (
    loader,
    patches,
    sampler,
    visualizer,
    timeline,
    start,
    runs,
    pins,
    chain,
    export,
    rivals,
    helios,
    evaluate,
    demo,
)


class RecapExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [explained(node) for module in MODULES for node in module.NODES]
