"""How much device memory a run needs beyond its weights, and what must wait in RAM to fit."""

from dataclasses import dataclass, field

from ..devices import free_memory, total_ram
from ..errors import RecapError
from ..model.cache import KVCache
from ..model.offload import STAGES, OffloadedKVCache
from ..model.text import TEXT_TOKENS
from ..novelty.raft import GRAPH_BYTES
from ..request import Models, Tuning
from ..spec.video import VideoSpec
from ..vae.parking import Parking, parkings

HEADROOM = 1.15  # on short-lived tensors, for kernel workspaces and a fragmented heap
FLOW_BYTES_PER_TOKEN = 100_000  # RAFT's activations for a block; its correlation volume comes on top
GRAPH_BYTES_PER_TOKEN = 130_000  # what RAFT's CUDA graph keeps, at the sizes that get one


@dataclass(frozen=True)
class Placement:
    """What waits in RAM."""

    cache_layers: int = 0
    decoder: Parking = field(default_factory=Parking)


@dataclass(frozen=True)
class Needs:
    """Bytes, none of which grow with the video's length but `latents`."""

    layers: int
    cache_layer: int
    cache_layer_moved: int  # in each block, if it waits in RAM
    parkings: list[Parking]  # of the decoder, from none to the smallest
    text: int
    work: int  # of the transformer or the flow model, whichever is larger
    flow_graph: int
    latents: int

    @classmethod
    def of(cls, models: Models, video: VideoSpec, pinned: int = 0) -> "Needs":
        shape, dtype = models.transformer.shape, models.transformer.dtype
        slots, tokens = video.memory_size.slots + pinned, video.grid.tokens
        block, passes = video.backbone.block * tokens, len(video.backbone.sigmas) + 1
        queries = slots if video.backbone.recache else block
        decoder, size = models.decoder, video.grid.latent_size
        flow = tokens * (FLOW_BYTES_PER_TOKEN + 48 * tokens) if video.has_bank and models.scorer else 0
        return cls(
            layers=shape.layers,
            cache_layer=KVCache.bytes_per_layer(shape, slots, dtype),
            cache_layer_moved=OffloadedKVCache.bytes_moved(shape, slots, block, passes, dtype),
            parkings=parkings(decoder, size, video.backbone.block) if decoder else [Parking()],
            text=2 * shape.layers * TEXT_TOKENS * shape.dim * dtype.itemsize,
            work=max(queries * (2 * shape.ffn_dim + 6 * shape.dim) * dtype.itemsize, flow),
            flow_graph=tokens * GRAPH_BYTES_PER_TOKEN if flow and 24 * tokens**2 < GRAPH_BYTES else 0,
            latents=video.latent_frames * video.backbone.channels * 4 * tokens * 4,
        )

    @property
    def reserve(self) -> int:
        """What a run is better for, but can do without: RAFT's graph, and what the allocator holds in its cache.

        That is about as much again as the short-lived tensors. The allocator gives it back when memory runs out,
        but on Windows it never does: the driver spills into RAM, and the run crawls.
        """
        return self.flow_graph + max(self.work, self.parkings[0].work)

    @property
    def most(self) -> int:
        """On the device, with nothing in RAM."""
        return self.on_device(Placement(0, self.parkings[0])) + self.reserve

    @property
    def least(self) -> int:
        return min(map(self.on_device, self.placements(Tuning())))

    def placements(self, tuning: Tuning) -> list[Placement]:
        """Those that `tuning` leaves open, by what they move."""
        layers = {None: list(range(self.layers + 1)), False: [0], True: [self.layers]}[tuning.cache_in_ram]
        decoders = {None: self.parkings, False: self.parkings[:1], True: self.parkings[-1:]}[tuning.decoder_in_ram]
        return sorted((Placement(count, decoder) for decoder in decoders for count in layers), key=self.moved)

    def on_device(self, placement: Placement) -> int:
        buffers = self.layers - placement.cache_layers + STAGES * bool(placement.cache_layers)
        work = int(HEADROOM * max(self.work, placement.decoder.work))
        return buffers * self.cache_layer + placement.decoder.kept + self.text + work

    def in_ram(self, placement: Placement) -> int:
        return self.latents + self.cache_layer * placement.cache_layers + placement.decoder.ram

    def moved(self, placement: Placement) -> int:
        """Over the bus, in each block."""
        return self.cache_layer_moved * placement.cache_layers + placement.decoder.bus


def place(models: Models, video: VideoSpec, tuning: Tuning, pinned: int = 0) -> Placement:
    """Where this run's state goes, given what is free now. Refuses a run that cannot fit."""
    free = free_memory(models.transformer.device) if tuning.free_bytes is None else tuning.free_bytes
    return fit(Needs.of(models, video, pinned), free, tuning)


def fit(needs: Needs, free: float, tuning: Tuning) -> Placement:
    """What moves the least and fits in `free` bytes with the allocator's reserve; failing that, the smallest."""
    placements = needs.placements(tuning)
    smallest = min(placements, key=needs.on_device)
    if (least := needs.on_device(smallest)) > free:
        raise RecapError(
            f"This video needs {least / 1e9:.1f} GB of device memory besides the weights, and {free / 1e9:.1f} GB "
            "is free. Lower the width and height, or use the tiny decoder or fp8 weights."
        )
    placement = next((each for each in placements if needs.on_device(each) + needs.reserve <= free), smallest)
    if needs.in_ram(placement) > total_ram():
        raise RecapError(
            f"This video needs {needs.in_ram(placement) / 1e9:.1f} GB of RAM, {needs.latents / 1e9:.1f} GB of it "
            f"for its latents, and the machine has {total_ram() / 1e9:.1f} GB. Make it smaller or shorter."
        )
    return placement
