"""Helios's self-attention, with a reinforced sink and a bank.

Helios keeps no K/V cache. Each pass embeds past latents again, and its tokens are

    [ long history | mid history | anchor | latest frame | current block ]

The anchor is the video's first frame at time 0, so it is the sink. The bank adds keys and no queries.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ..model.attention import attend


class RecapAttention:
    """The processor of every self-attention layer, and one run's state."""

    def __init__(self, tokens: int) -> None:
        from diffusers.models.transformers.transformer_helios import apply_rotary_emb_transposed

        self._rotate, self._tokens = apply_rotary_emb_transposed, tokens  # of one latent frame at full size
        self.strength = 1.0
        self._bank: dict[Any, tuple[Tensor, Tensor]] = {}  # each layer's keys, already at time 0, and values
        self._turnover: tuple[Tensor, Tensor] | None = None

    @contextmanager
    def attached(self, transformer: Any) -> Iterator[None]:
        stock = transformer.attn_processors
        try:
            for block in transformer.blocks:
                block.attn1.set_processor(self)
            yield
        finally:
            transformer.set_attn_processor(stock)
            self._bank.clear()

    @contextmanager
    def storing(self, staying: Tensor, entering: Tensor) -> Iterator[None]:
        """After the pass in this context, the bank is its entries `staying` and then the block's tokens `entering`."""
        self._turnover = staying, entering
        try:
            yield
        finally:
            self._turnover = None

    def __call__(self, layer: Any, x: Tensor, _text: None, _mask: None, rotation: Tensor, current: int) -> Tensor:
        q, unrotated, v = (
            part.unflatten(2, (layer.heads, -1))
            for part in (layer.norm_q(layer.to_q(x)), layer.norm_k(layer.to_k(x)), layer.to_v(x))
        )
        q, k = self._rotate(q, rotation), self._rotate(unrotated, rotation)
        block = x.shape[1] - current
        anchor = block - 2 * self._tokens
        bank_k, bank_v = self._bank.get(layer, (k[:, :0], v[:, :0]))

        if self._turnover is not None:
            staying, entering = self._turnover
            at_time_zero = rotation[:, anchor + entering % self._tokens]  # the anchor's own row and column
            self._bank[layer] = (
                torch.cat([bank_k[:, staying], self._rotate(unrotated[:, block + entering], at_time_zero)], dim=1),
                torch.cat([bank_v[:, staying], v[:, block + entering]], dim=1),
            )
        if bank_k.shape[1]:
            k, v = torch.cat([k, bank_k], dim=1), torch.cat([v, bank_v], dim=1)
        bias = None
        if self.strength != 1:
            bias = q.new_zeros(1, 1, 1, k.shape[1])
            bias[..., anchor : anchor + self._tokens] = math.log(self.strength)
        return layer.to_out[0](attend(q, k, v, bias).flatten(2))
