"""Published model files."""

from dataclasses import dataclass
from pathlib import Path

from .errors import RecapError, require

PATIENCE = 10  # seconds to wait for a server to answer


@dataclass(frozen=True)
class HubFile:
    """A file on the Hugging Face hub."""

    repo: str
    name: str

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repo}/resolve/main/{self.name}"

    def fetch(self, what: str) -> Path:
        """The cached copy, downloaded if need be. `what` it is, such as "the VAE", goes into an error."""
        hub = require("huggingface_hub")
        try:
            if isinstance(cached := hub.try_to_load_from_cache(self.repo, self.name), str):
                return Path(cached)
            # Ask once, briefly: when offline, a download retries for half a minute.
            hub.get_hf_file_metadata(hub.hf_hub_url(self.repo, self.name), timeout=PATIENCE)
            return Path(hub.hf_hub_download(self.repo, self.name))
        except Exception as error:  # the hub's HTTP client and its errors differ between versions
            raise RecapError(
                f"Could not download {self.url} ({type(error).__name__}). Fetch it yourself and give it as {what}."
            ) from error


WAN_VAE = HubFile("Comfy-Org/Wan_2.1_ComfyUI_repackaged", "split_files/vae/wan_2.1_vae.safetensors")
WAN_22_VAE = HubFile("Comfy-Org/Wan_2.2_ComfyUI_Repackaged", "split_files/vae/wan2.2_vae.safetensors")
TEXT_ENCODER_REPO = "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"
