"""Patches as other packs make them, and a look at what the loader leaves on a MODEL."""

import sys

import comfy.sd
import comfy.utils
import folder_paths
import node_helpers
import torch
from comfy_api.latest import io


def pack(module):
    """A module of the pack under test, under whatever name the host gave it."""
    return next(found for name, found in sys.modules.items() if name.endswith(f".nodes.host.{module}"))


def never(*args, **options):
    raise AssertionError("this patch was not to be called")


class ProbePatch(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema(
            "ProbePatch", inputs=[io.Model.Input("model"), io.String.Input("how")], outputs=[io.Model.Output()]
        )

    @classmethod
    def execute(cls, model, how):
        model, (kind, _, name) = model.clone(), how.partition(" ")
        if kind == "option":
            model.model_options["transformer_options"][name] = never
        elif kind == "object":
            model.add_object_patch(f"diffusion_model.{name}", type("Patch", (torch.nn.Module,), {"forward": never})())
        elif kind == "lora":
            lora = comfy.utils.load_torch_file(folder_paths.get_full_path("loras", name))
            model, _ = comfy.sd.load_lora_for_models(model, None, lora, 1, 0)
        elif kind == "reload":
            model = model.deepclone_multigpu() if name == "deep" else model.clone(force_deepcopy=True)
        elif kind == "chunks":
            for n, block in enumerate(model.model.diffusion_model.blocks):

                def in_chunks(x, ffn=block.ffn):
                    return float(name) * torch.cat([torch.nn.Sequential.forward(ffn, y) for y in x.chunk(2, 1)], 1)

                model.add_object_patch(f"diffusion_model.blocks.{n}.ffn.forward", in_chunks)
        return io.NodeOutput(model)


class ProbeEntry(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        inputs = [io.Conditioning.Input("conditioning"), io.String.Input("key")]
        return io.Schema("ProbeEntry", inputs=inputs, outputs=[io.Conditioning.Output()])

    @classmethod
    def execute(cls, conditioning, key):
        return io.NodeOutput(node_helpers.conditioning_set_values(conditioning, {key: [torch.ones(1)]}))


class ProbeFacts(io.ComfyNode):
    """What only a GPU brings about by itself: a float16 cast to be replaced, and weights that load on first use."""

    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeFacts", inputs=[io.Model.Input("model")], is_output_node=True)

    @classmethod
    def execute(cls, model):
        casts, own = [], model.model.manual_cast_dtype
        for cast in (torch.float16, torch.float32):
            model.model.manual_cast_dtype = cast
            pack("backbone").widen_to_bfloat16(clone := model.clone())
            casts.append(str(pack("models").host_transformer(clone.clone()).dtype))
        model.model.manual_cast_dtype = own
        spare = [pack("models").spare_memory(free, 3, 2) for free in (8, 4, 1)]
        return io.NodeOutput(ui={"casts": casts, "spare": spare, "reloads": [hasattr(model, "cached_patcher_init")]})


NODES = [ProbePatch, ProbeEntry, ProbeFacts]
