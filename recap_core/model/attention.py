"""Softmax attention with an exact bias on some keys. Tensors are `[batch, tokens, heads, 128]`.

This calls torch directly: ComfyUI's attention back ends reject or drop a bias.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

UNFUSED_SCORES = 2**26  # the most attention scores that an unfused kernel may hold at once


@dataclass(frozen=True)
class SinkBias:
    """`value` is added to the logits of the last `keys` keys. `mask` says the same key by key."""

    keys: int
    value: float
    mask: Tensor

    @classmethod
    def of(cls, keys: int, strength: float, total: int, device: torch.device, dtype: torch.dtype) -> "SinkBias":
        mask = torch.zeros(1, 1, 1, total, device=device, dtype=dtype)
        mask[..., total - keys :].fill_(math.log(strength))
        return cls(keys, math.log(strength), mask)


Backend = Callable[[Tensor, Tensor, Tensor, SinkBias | None], Tensor]


def attend_masked(q: Tensor, k: Tensor, v: Tensor, bias: SinkBias | None) -> Tensor:
    """The back end that runs everywhere, and the reference for the others."""
    return attend(q, k, v, bias.mask if bias else None)


def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    """`softmax(q k / sqrt(d) + bias) v`, where `bias` is `[batch or 1, 1, 1, keys]`."""
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    if _is_fused(q, k, v, bias):
        return scaled_dot_product_attention(q, k, v, bias).transpose(1, 2)
    queries = max(1, UNFUSED_SCORES // k.shape[:3].numel())
    parts = [scaled_dot_product_attention(part, k, v, bias).transpose(1, 2) for part in q.split(queries, 2)]
    return torch.cat(parts, dim=1)


def _is_fused(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> bool:
    if not q.is_cuda:
        return q.is_cpu or q.is_meta
    cuda = torch.backends.cuda
    call = cuda.SDPAParams(q, k, v, bias, 0.0, False, False)
    return cuda.can_use_efficient_attention(call) or cuda.can_use_flash_attention(call)
