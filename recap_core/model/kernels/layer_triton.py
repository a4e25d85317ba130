"""The twins of `layer.py`. Each program takes whole tokens, computes in float32, and reads and writes them once."""

# Triton gives annotations a meaning of its own, so kernels have none but `constexpr`.
# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ..rope import TIME_CHANNELS
from ..skeleton import EPS, HEAD_DIM

TILE = 2048  # elements for each program: one token of the 1.3B model
_EPS, _HEAD, _TIME = tl.constexpr(EPS), tl.constexpr(HEAD_DIM), tl.constexpr(TIME_CHANNELS)


def _launch(kernel: Any, tokens: int, dim: int, *args: Any) -> None:
    width = 1 << (dim - 1).bit_length()
    rows = max(1, TILE // width)
    warps = 4 if width <= TILE else 8
    kernel[(-(-tokens // rows),)](*args, tokens, dim, rows, width, num_warps=warps, enable_fp_fusion=True)


@triton.jit
def _tile(tokens, DIM: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    token = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    channel = tl.arange(0, WIDTH)[None, :]
    return token, channel, (token < tokens) & (channel < DIM)


@triton.jit
def _load(pointers, inside):
    return tl.load(pointers, inside, other=0).to(tl.float32)


@triton.jit
def _add(
    x, y, gate, shift, scale, total, modulated, per_level,
    tokens, DIM: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    token, channel, inside = _tile(tokens, DIM, ROWS, WIDTH)
    at, level = token * DIM + channel, token // per_level * DIM + channel
    step = _load(y + at, inside)
    if gate is not None:
        step *= _load(gate + level, inside)
    summed = _load(x + at, inside) + step
    tl.store(total + at, summed, inside)
    if modulated is not None:
        centred = tl.where(inside, summed - tl.sum(summed, 1)[:, None] / DIM, 0.0)
        normal = centred * tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / DIM + _EPS)
        tl.store(modulated + at, normal * _load(scale + level, inside) + _load(shift + level, inside), inside)


def _add_into(modulated: Tensor | None, x: Tensor, y: Tensor, *tables: Tensor | None) -> Tensor:
    (batch, tokens, dim), total = x.shape, x.new_empty(x.shape)
    frames = max(1 if table is None else table.shape[1] for table in tables)
    levels = (None if table is None else table.expand(batch, frames, dim).contiguous() for table in tables)
    _launch(_add, batch * tokens, dim, x.contiguous(), y.contiguous(), *levels, total, modulated, tokens // frames)
    return total


def add(x: Tensor, y: Tensor, gate: Tensor | None) -> Tensor:
    return _add_into(None, x, y, gate, None, None)


def add_and_modulate(x: Tensor, y: Tensor, gate: Tensor | None, shift: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    modulated = x.new_empty(x.shape)
    return _add_into(modulated, x, y, gate, shift, scale), modulated


@triton.jit
def _normalised(x, gain, channel, DIM: tl.constexpr):
    return x * tl.rsqrt(tl.sum(x * x, 1)[:, None] / DIM + _EPS) * _load(gain + channel, channel < DIM)


@triton.jit
def _rotated(x, cos, sin, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    real, imaginary = tl.split(tl.reshape(x, (ROWS, WIDTH // 2, 2)))
    return tl.reshape(tl.join(real * cos - imaginary * sin, real * sin + imaginary * cos), (ROWS, WIDTH))


@triton.jit
def _store(
    q, k, v, q_gain, k_gain, rope, queries, keys, values, unrotated,
    tokens, DIM: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    token, channel, inside = _tile(tokens, DIM, ROWS, WIDTH)
    at, in_head = token * DIM + channel, channel % _HEAD
    query, key = _load(q + at, inside), _load(k + at, inside)
    if q_gain is not None:
        query, key = _normalised(query, q_gain, channel, DIM), _normalised(key, k_gain, channel, DIM)
    cos, sin = tl.split(tl.reshape(_load(rope + token * _HEAD + in_head, inside), (ROWS, WIDTH // 2, 2)))
    tl.store(queries + at, _rotated(query, cos, sin, ROWS, WIDTH), inside)
    tl.store(keys + at, _rotated(key, cos, sin, ROWS, WIDTH), inside)
    tl.store(values + at, tl.load(v + at, inside), inside)
    if unrotated is not None:
        head = token * (DIM // _HEAD) + channel // _HEAD
        tl.store(unrotated + head * _TIME + in_head, key, inside & (in_head < _TIME))


def store(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gains: tuple[Tensor, Tensor] | None,
    rope: Tensor,
    keys: Tensor,
    values: Tensor,
    unrotated: Tensor | None,
) -> Tensor:
    queries = q.new_empty(q.shape)
    inputs = (q.contiguous(), k.contiguous(), v.contiguous(), *(gains or (None, None)), rope.contiguous())
    _launch(_store, len(q), q.shape[1] * HEAD_DIM, *inputs, queries, keys, values, unrotated)
    return queries


@triton.jit
def _merge(
    rest, sink, rest_lse, sink_lse, merged, bias, out_token, out_head, lse_token, lse_head,
    tokens, DIM: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    token = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None, None]
    head, channel = tl.arange(0, WIDTH // _HEAD)[None, :, None], tl.arange(0, _HEAD)[None, None, :]
    inside = (token < tokens) & (head < DIM // _HEAD)
    at, lse_at = token * out_token + head * out_head + channel, token * lse_token + head * lse_head
    share = tl.sigmoid(_load(sink_lse + lse_at, inside) + bias - _load(rest_lse + lse_at, inside))
    start = _load(rest + at, inside)
    tl.store(merged + token * DIM + head * _HEAD + channel, start + share * (_load(sink + at, inside) - start), inside)


def merge(rest: Tensor, sink: Tensor, rest_lse: Tensor, sink_lse: Tensor, bias: float) -> Tensor:
    """Attention kernels lay their results out as they like, so this one follows strides."""
    if (rest.stride(), rest_lse.stride(), rest.stride(3)) != (sink.stride(), sink_lse.stride(), 1):
        rest, sink, rest_lse, sink_lse = (x.contiguous() for x in (rest, sink, rest_lse, sink_lse))
    merged, (batch, tokens, heads, _) = rest.new_empty(rest.shape), rest.shape
    strides = (*rest.stride()[1:3], *rest_lse.stride()[1:])
    for item in range(batch):
        parts = (x[item] for x in (rest, sink, rest_lse, sink_lse, merged))
        _launch(_merge, tokens, heads * HEAD_DIM, *parts, float(bias), *strides)
    return merged
