"""What every rollout yields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor

from ..files.blocks import BlockRecord
from ..memory.bank import Turnover

StageHook = Callable[[str], None]
"""Called with the name of each stage of a block as it begins. Raise from it to cancel."""


@dataclass(frozen=True)
class Block:
    """A finished block. Everything in it is on the CPU."""

    index: int
    first_latent_frame: int
    latents: Tensor  # [channels, latent frames, h, w], in the transformer's scale
    frames: Tensor | None  # [n, height, width, 3] bytes, trimmed to the length asked for; None where not wanted
    scores: Tensor | None  # [latent frames, rows, cols], where there is a bank
    turnover: Turnover | None
    attention: Tensor | None = None  # the share of sink, bank, prior and current, where it was measured
    carried: Mapping[str, Tensor] | None = None  # the scorer's state, if it has just scored this block
    kept: BlockRecord | None = None  # what was known of it, if it was not made now
