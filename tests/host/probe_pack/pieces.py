"""Nodes to put between Video Frames and Append Frames to Video."""

import weakref

import torch
from comfy_api.latest import io

from_earlier_pieces = []


class ProbeFailsAt(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        inputs = [io.Image.Input("images"), io.Int.Input("at"), io.Int.Input("limit")]
        return io.Schema("ProbeFailsAt", inputs=inputs, outputs=[io.Image.Output()])

    @classmethod
    async def execute(cls, images, at, limit):
        if at > limit:
            raise ValueError("too far")
        return io.NodeOutput(images)


class ProbeCountsAlive(io.ComfyNode):
    """Gives black frames, unless something still holds what it took or gave before."""

    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeCountsAlive", inputs=[io.Image.Input("images")], outputs=[io.Image.Output()])

    @classmethod
    def execute(cls, images):
        result = torch.full_like(images, any(earlier() is not None for earlier in from_earlier_pieces))
        from_earlier_pieces.extend(weakref.ref(batch.untyped_storage()) for batch in (images, result))
        return io.NodeOutput(result)


NODES = [ProbeFailsAt, ProbeCountsAlive]
