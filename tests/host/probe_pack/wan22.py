"""The host's own Wan 2.2 VAE and latent scales. Its loader builds that VAE at the published width only."""

from functools import partial
from unittest.mock import patch

import comfy.latent_formats
import comfy.sd
import folder_paths
from comfy.ldm.wan import vae2_2
from comfy_api.latest import io
from safetensors.torch import load_file


class ProbeNarrowVae22(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeNarrowVae22", inputs=[io.String.Input("vae_name")], outputs=[io.Vae.Output()])

    @classmethod
    def execute(cls, vae_name):
        weights = load_file(folder_paths.get_full_path_or_raise("vae", vae_name))
        widths = {"dim": len(weights["encoder.conv1.bias"]), "dec_dim": len(weights["decoder.head.0.gamma"])}
        with patch.object(vae2_2, "WanVAE", partial(lambda build, **shape: build(**shape | widths), vae2_2.WanVAE)):
            return io.NodeOutput(comfy.sd.VAE(sd=weights))


class ProbeToVaeScale(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeToVaeScale", inputs=[io.Latent.Input("latent")], outputs=[io.Latent.Output()])

    @classmethod
    def execute(cls, latent):
        scale = {16: comfy.latent_formats.Wan21, 48: comfy.latent_formats.Wan22}[latent["samples"].shape[1]]()
        return io.NodeOutput({"samples": scale.process_out(latent["samples"])})


NODES = [ProbeNarrowVae22, ProbeToVaeScale]
