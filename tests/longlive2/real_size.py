"""LongLive 2.0's models at their published size, with random weights or none."""

from dataclasses import dataclass, replace
from functools import partial

from recap_core.bench.workload import Workload, random_raft, random_weights
from recap_core.model.load import build_transformer
from recap_core.model.skeleton import WanShape, WanSkeleton
from recap_core.novelty.scorer import flow_scorers
from recap_core.presets import LONGLIVE_2
from recap_core.request import Models
from recap_core.vae.stream import build_decoder
from recap_core.vae.tiny import TinyDecoder
from recap_core.vae.wan import WAN_22, WanDecoder

SHAPE = WanShape(dim=3072, ffn_dim=14336, layers=30, channels=48)
DECODER_WIDTH, ENCODER_WIDTH = 256, 160
TAKEN = 0.7e9  # bytes of a card that are not free, even with nothing loaded


@dataclass(frozen=True)
class RealSize(Workload):
    width: int = 1280
    height: int = 704
    shape: WanShape = SHAPE
    decoder_width: int = DECODER_WIDTH
    fp8: bool = False
    tiny: bool = False

    def models(self, device, dtype, lossy=False):
        blank = device.type == "meta"
        decoder = partial(TinyDecoder, WAN_22) if self.tiny else partial(WanDecoder, self.decoder_width, WAN_22)
        return Models(
            build_transformer(random_weights(partial(WanSkeleton, self.shape), blank), device, dtype, fp8=self.fp8),
            build_decoder(random_weights(decoder, blank), device, dtype),
            flow_scorers(random_raft(device)),
        )

    def request(self, memory=None):
        return replace(super().request(memory), backbone=LONGLIVE_2)
