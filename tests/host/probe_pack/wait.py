"""Holding the queue, so that a test can line jobs up behind it, and cancelling at a known place."""

import time
from pathlib import Path

import comfy.model_management
import comfy.utils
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


class ProbeCancel(io.ComfyNode):
    """Passes a video on, and has cancel pressed when the node after it first reports progress."""

    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeCancel", inputs=[io.Video.Input("video")], outputs=[io.Video.Output()])

    @classmethod
    def execute(cls, video):
        def cancel(*_, **__):
            comfy.utils.set_progress_bar_global_hook(hook)
            comfy.model_management.interrupt_current_processing()

        hook = comfy.utils.PROGRESS_BAR_HOOK
        comfy.utils.set_progress_bar_global_hook(cancel)
        return io.NodeOutput(video)


NODES = [ProbeWait, ProbeCancel]
