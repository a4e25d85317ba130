"""A loaded model that only the garbage collector can free."""

import gc

import comfy.model_management
import comfy.model_patcher
import torch
from comfy_api.latest import io


class ProbeCollected(io.ComfyNode):
    """Passes a conditioning on."""

    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeCollected", inputs=[io.Conditioning.Input("text")], outputs=[io.Conditioning.Output()])

    @classmethod
    def execute(cls, text):
        model, cpu = torch.nn.Linear(2, 2), torch.device("cpu")
        model.cycle = [model]
        comfy.model_management.load_models_gpu([comfy.model_patcher.ModelPatcher(model, cpu, cpu)])
        del model
        gc.collect()
        return io.NodeOutput(text)


NODES = [ProbeCollected]
