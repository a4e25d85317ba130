"""How much device memory a run needs beyond its weights, and what must wait in RAM to fit."""

from dataclasses import dataclass

from ..devices import free_memory, total_ram
from ..errors import RecapError
from ..model.cache import KVCache
from ..model.offload import STAGES, OffloadedKVCache
from ..model.text import TEXT_TOKENS
from ..request import Models, Tuning
from ..spec.video import VideoSpec
from ..vae.layers import Footprint

# Factors on short-lived tensors. The allocator reserves more than it hands out, and gives that back only when it
# fails, which on Windows it does not: the driver spills into RAM, and the run crawls.
RESERVED = 2.0
SQUEEZED = 1.15  # kernel workspaces and a fragmented heap
FLOW_BYTES_PER_TOKEN = 100_000  # RAFT's activations for a block; its correlation volume comes on top


@dataclass(frozen=True)
class Placement:
    """What waits in RAM."""

    cache_layers: int = 0
    decoder: bool = False


@dataclass(frozen=True)
class Needs:
    """Bytes, none of which grow with the video's length but `latents`."""

    layers: int
    cache_layer: int
    cache_layer_moved: int  # in each block, if it waits in RAM
    decoder_state: int
    decoder_layer: int
    text: int
    transformer_work: int
    frame_work: int  # of the decoder or the flow model, whichever is larger
    latents: int

    @classmethod
    def of(cls, models: Models, video: VideoSpec, pinned: int = 0) -> "Needs":
        shape, dtype = models.transformer.shape, models.transformer.dtype
        slots, tokens = video.memory_size.slots + pinned, video.grid.tokens
        block, passes = video.backbone.block * tokens, len(video.backbone.sigmas) + 1
        queries = slots if video.backbone.recache else block
        decoder = models.decoder.footprint() if models.decoder else Footprint()
        flow = tokens * (FLOW_BYTES_PER_TOKEN + 48 * tokens) if video.has_bank and models.scorer else 0
        return cls(
            layers=shape.layers,
            cache_layer=KVCache.bytes_per_layer(shape, slots, dtype),
            cache_layer_moved=OffloadedKVCache.bytes_moved(shape, slots, block, passes, dtype),
            decoder_state=4 * tokens * decoder.state,
            decoder_layer=4 * tokens * decoder.state_in_use,
            text=2 * shape.layers * TEXT_TOKENS * shape.dim * dtype.itemsize,
            transformer_work=queries * (2 * shape.ffn_dim + 6 * shape.dim) * dtype.itemsize,
            frame_work=max(4 * tokens * decoder.work, flow),
            latents=video.latent_frames * video.backbone.channels * 4 * tokens * 4,
        )

    @property
    def most(self) -> int:
        """On the device, with nothing in RAM."""
        return self.on_device(Placement())

    @property
    def least(self) -> int:
        return min(self.on_device(placement, SQUEEZED) for placement in self.placements(Tuning()))

    def placements(self, tuning: Tuning) -> list[Placement]:
        """Those that `tuning` leaves open, by what they move."""
        layers = {None: range(self.layers + 1), False: [0], True: [self.layers]}[tuning.cache_in_ram]
        decoders = (False, True) if tuning.decoder_in_ram is None else (tuning.decoder_in_ram,)
        return sorted((Placement(count, decoder) for decoder in decoders for count in layers), key=self.moved)

    def on_device(self, placement: Placement, headroom: float = RESERVED) -> int:
        away = self.layers if placement.cache_layers is True else placement.cache_layers
        return (
            (self.layers - away + STAGES * bool(away)) * self.cache_layer
            + (self.decoder_layer if placement.decoder else self.decoder_state)
            + self.text
            + int((headroom or SQUEEZED) * max(self.transformer_work, self.frame_work))
        )

    def in_ram(self, placement: Placement) -> int:
        return self.latents + self.cache_layer * placement.cache_layers + self.decoder_state * placement.decoder

    def moved(self, placement: Placement) -> int:
        """Over the bus, in each block."""
        return self.cache_layer_moved * placement.cache_layers + 6 * self.decoder_state * placement.decoder


def place(models: Models, video: VideoSpec, tuning: Tuning, pinned: int = 0) -> Placement:
    """Where this run's state goes, given what is free now. Refuses a run that cannot fit."""
    free = free_memory(models.transformer.device) if tuning.free_bytes is None else tuning.free_bytes
    return fit(Needs.of(models, video, pinned), free, tuning)


def fit(needs: Needs, free: float, tuning: Tuning) -> Placement:
    """What moves the least and fits in `free` bytes with the allocator's reserve; failing that, the smallest."""
    placements = needs.placements(tuning)
    smallest = min(placements, key=lambda each: needs.on_device(each, SQUEEZED))
    if (least := needs.on_device(smallest, SQUEEZED)) > free:
        raise RecapError(
            f"This video needs {least / 1e9:.1f} GB of device memory besides the weights, and {free / 1e9:.1f} GB "
            "is free. Lower the width and height, or use the tiny decoder or fp8 weights."
        )
    placement = next((each for each in placements if needs.on_device(each) <= free), smallest)
    if needs.in_ram(placement) > total_ram():
        raise RecapError(
            f"This video needs {needs.in_ram(placement) / 1e9:.1f} GB of RAM, {needs.latents / 1e9:.1f} GB of it "
            f"for its latents, and the machine has {total_ram() / 1e9:.1f} GB. Make it smaller or shorter."
        )
    return placement
