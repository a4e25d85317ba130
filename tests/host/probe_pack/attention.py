"""Choosing one of the host's attention functions, as nodes do, and asking the pack what it makes of that."""

import sys

import comfy.ldm.modules.attention
from comfy_api.latest import io


class ProbeAttention(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        inputs = [io.Model.Input("model"), io.String.Input("function")]
        return io.Schema("ProbeAttention", inputs=inputs, outputs=[io.Model.Output(), io.String.Output()])

    @classmethod
    def execute(cls, model, function):
        model, chosen = model.clone(), getattr(comfy.ldm.modules.attention, function, None)
        if chosen and hasattr(model, "set_model_optimized_attention"):
            model.set_model_optimized_attention(chosen)
        elif chosen:
            model.model_options["transformer_options"]["optimized_attention_override"] = chosen
        (adapter,) = (module for name, module in list(sys.modules.items()) if name.endswith("nodes.host.attention"))
        override = model.model_options["transformer_options"].get("optimized_attention_override")
        return io.NodeOutput(model, f"{adapter.attention_choice(model)} {adapter.follows_attention(override)}")


NODES = [ProbeAttention]
