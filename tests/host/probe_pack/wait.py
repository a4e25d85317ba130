"""Holding the queue, so that a test can line jobs up behind it."""

import time
from pathlib import Path

import folder_paths
from comfy_api.latest import io


class ProbeWait(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeWait", inputs=[io.String.Input("name")], is_output_node=True)

    @classmethod
    def execute(cls, name):
        while not Path(folder_paths.get_input_directory(), name).exists():
            time.sleep(0.02)
        return io.NodeOutput()


NODES = [ProbeWait]
