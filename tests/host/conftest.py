import pytest
import torch
from safetensors.torch import save_file
from torchvision.models.optical_flow import raft_small

from recap_core.novelty.flow import RAFT_FILE
from tests import golden_cases as golden
from tests.host.server import HOST, Server
from tests.longlive2 import cases as longlive2
from tests.small_models import vae_weights


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """ComfyUI, with small seeded models under the names that the templates ask for."""
    if not (HOST / "main.py").is_file():
        pytest.skip(f"there is no ComfyUI at {HOST}; set COMFYUI_PATH")
    server = Server(tmp_path_factory.mktemp("comfy"))
    try:
        published = {f"model.{key}": value for key, value in golden.weights().items()}
        decoy = {key: torch.zeros_like(value) for key, value in published.items()}
        checkpoint = {"generator": decoy, "generator_ema": published}
        torch.save(checkpoint, server.file("models/diffusion_models/self_forcing_dmd.pt"))
        save_file(vae_weights(), server.file("models/vae/wan_2.1_vae.safetensors"))
        torch.save(longlive2.published(), server.file("models/diffusion_models/model_bf16.pt"))
        # The host takes no narrow Wan 2.2 VAE, and tells the tiny decoder by its tensors.
        save_file(longlive2.tiny_vae_weights(), server.file("models/vae/wan2.2_vae.safetensors"))
        torch.manual_seed(0)
        torch.save(raft_small().state_dict(), server.file(f"models/optical_flow/{RAFT_FILE}"))
        for key, tokens in (("prompt.0", 11), ("prompt.1", 7)):
            save_file({"prompt_embeds": golden.embeds(key, tokens)}, server.file(f"input/{key}.safetensors"))
        yield server
    finally:
        server.stop()


@pytest.fixture
def graph(server):
    """Loader, both patches and the sampler, at the golden cases' size and seed."""
    node = server.node
    return {
        "loader": node("RecapLoadCausalBackbone", checkpoint="self_forcing_dmd.pt"),
        "sink": node("RecapSinkReinforce", model=["loader", 0]),
        "bank": node("RecapNoveltyBank", model=["sink", 0], flow="dis"),
        "text": node("ProbeConditioning", name="prompt.0"),
        "vae": node("VAELoader", vae_name="wan_2.1_vae.safetensors"),
        "sampler": node(
            "RecapAutoregressiveSampler",
            model=["bank", 0],
            positive=["text", 0],
            vae=["vae", 0],
            seconds=45 / 16,
            width=80,
            height=48,
            seed=7,
        ),
    }
