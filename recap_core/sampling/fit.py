"""How much device memory a run needs beyond its weights, and what must wait in host memory to fit."""

from dataclasses import dataclass
from itertools import product

from ..devices import free_memory, total_ram
from ..errors import RecapError
from ..geometry import LATENT_CHANNELS
from ..model.cache import KVCache
from ..model.text import TEXT_TOKENS
from ..request import Models, Request, Tuning
from ..vae.layers import Footprint

HEADROOM = 1.15  # on short-lived tensors, for kernel workspaces and a fragmented heap
FLOW_BYTES_PER_TOKEN = 100_000  # RAFT's activations for a block; its correlation volume comes on top


@dataclass(frozen=True)
class Placement:
    cache_in_ram: bool = False
    decoder_in_ram: bool = False


@dataclass(frozen=True)
class Needs:
    """Bytes, none of which grow with the video's length but `latents`."""

    cache: int
    cache_layer: int
    decoder_state: int
    decoder_layer: int
    text: int
    transformer_work: int
    picture_work: int  # of the decoder or the flow model, whichever is larger
    latents: int

    @classmethod
    def of(cls, models: Models, request: Request) -> "Needs":
        shape, dtype = models.transformer.shape, models.transformer.dtype
        memory, tokens = request.start_memory(), request.grid.tokens
        layer = KVCache.bytes_per_layer(shape, memory.capacity, dtype)
        queries = memory.capacity if request.backbone.recache else request.backbone.block * tokens
        decoder = models.decoder.footprint() if models.decoder else Footprint()
        flow = tokens * (FLOW_BYTES_PER_TOKEN + 48 * tokens) if memory.bank and models.scorer else 0
        return cls(
            cache=shape.layers * layer,
            cache_layer=layer,
            decoder_state=4 * tokens * decoder.state,
            decoder_layer=4 * tokens * decoder.state_in_use,
            text=2 * shape.layers * TEXT_TOKENS * shape.dim * dtype.itemsize,
            transformer_work=queries * (2 * shape.ffn_dim + 6 * shape.dim) * dtype.itemsize,
            picture_work=max(4 * tokens * decoder.work, flow),
            latents=request.latent_frames * LATENT_CHANNELS * 4 * tokens * 4,
        )

    def on_device(self, placement: Placement, overlap: bool = False) -> int:
        work = (self.transformer_work, self.picture_work)
        return (
            (self.cache_layer if placement.cache_in_ram else self.cache)
            + (self.decoder_layer if placement.decoder_in_ram else self.decoder_state)
            + self.text
            + int(HEADROOM * (sum(work) if overlap else max(work)))
        )

    def in_ram(self, placement: Placement) -> int:
        return self.latents + self.cache * placement.cache_in_ram + self.decoder_state * placement.decoder_in_ram


def place(models: Models, request: Request, tuning: Tuning) -> Placement:
    """Where this run's state goes, given what is free now. Refuses a run that cannot fit."""
    free = free_memory(models.transformer.device) if tuning.free_bytes is None else tuning.free_bytes
    return fit(Needs.of(models, request), free, tuning)


def fit(needs: Needs, free: float, tuning: Tuning) -> Placement:
    """The quickest placement that fits in `free` bytes, of those that `tuning` leaves open."""
    choices = ((False, True) if fixed is None else (fixed,) for fixed in (tuning.cache_in_ram, tuning.decoder_in_ram))
    placements = [Placement(*choice) for choice in product(*choices)]
    placement = next((p for p in placements if needs.on_device(p, tuning.overlap) <= free), None)
    if placement is None:
        raise RecapError(
            f"This video needs {needs.on_device(placements[-1], tuning.overlap) / 1e9:.1f} GB of device memory "
            f"besides the weights, and {free / 1e9:.1f} GB is free. Lower the width and height, "
            "or use the tiny decoder or fp8 weights."
        )
    if needs.in_ram(placement) > total_ram():
        raise RecapError(
            f"This video needs {needs.in_ram(placement) / 1e9:.1f} GB of RAM, {needs.latents / 1e9:.1f} GB of it "
            f"for its latents, and the machine has {total_ram() / 1e9:.1f} GB. Make it smaller or shorter."
        )
    return placement
