# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN202
"""The twins of `between`. A program takes a few whole pixels, which it reads once and writes once."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .between import EPSILON

TILE = 1024  # values to a program: 16 bytes to each of its 128 threads, in half precision


@triton.jit
def _tile(pixels, CHANNELS: tl.constexpr, PADDED: tl.constexpr, PIXELS: tl.constexpr):
    pixel = tl.program_id(0).to(tl.int64) * PIXELS + tl.arange(0, PIXELS)[:, None]
    channel = tl.arange(0, PADDED)[None, :]
    return pixel * CHANNELS + channel, (pixel < pixels) & (channel < CHANNELS), channel


@triton.jit
def _read(pointer, at, inside):
    return tl.load(pointer + at, mask=inside, other=0.0).to(tl.float32)


@triton.jit
def _outputs(m0, m1, m2, m3, bias, x0, x1, at, inside):
    """Both frames, rounded as they are stored, so that it makes no difference whether they are."""
    shared, opposed = _read(m1, at, inside) + bias, _read(m2, at, inside)
    y0 = _read(m0, at, inside) + shared + opposed
    y1 = shared - opposed
    if m3 is not None:
        y1 -= _read(m3, at, inside)
    if x0 is not None:
        y0 += _read(x0, at, inside)
    if x1 is not None:
        y1 += _read(x1, at, inside)
    return y0.to(m0.dtype.element_ty), y1.to(m0.dtype.element_ty)


@triton.jit
def _activate(x, gamma, CHANNELS: tl.constexpr, EPSILON: tl.constexpr):
    x = x.to(tl.float32)
    x = x * tl.rsqrt(tl.sum(x * x, axis=1)[:, None] / CHANNELS + EPSILON) * gamma
    return x * tl.sigmoid(x)


@triton.jit(do_not_specialize=["pixels"])
def _settle(m0, m1, m2, m3, bias, x0, x1, pixels, CHANNELS: tl.constexpr, PADDED: tl.constexpr, PIXELS: tl.constexpr):
    at, inside, channel = _tile(pixels, CHANNELS, PADDED, PIXELS)
    y0, y1 = _outputs(m0, m1, m2, m3, _read(bias, channel, channel < CHANNELS), x0, x1, at, inside)
    tl.debug_barrier()  # a value may be read by other threads than the one that overwrites it
    tl.store(m0 + at, y0, mask=inside)
    if m3 is not None:
        tl.store(m1 + at, y1, mask=inside)


# fmt: off
@triton.jit(do_not_specialize=["pixels"])
def _mix(
    m0, m1, m2, m3, bias, x0, x1, gamma, d0, d1, d2, d3,
    pixels, CHANNELS: tl.constexpr, PADDED: tl.constexpr, PIXELS: tl.constexpr, EPSILON: tl.constexpr,
):
    # fmt: on
    at, inside, channel = _tile(pixels, CHANNELS, PADDED, PIXELS)
    scale = _read(gamma, channel, channel < CHANNELS)
    older, old = _read(d0, at, inside), _read(d1, at, inside)
    if bias is not None:
        y0, y1 = _outputs(m0, m1, m2, m3, _read(bias, channel, channel < CHANNELS), x0, x1, at, inside)
        tl.debug_barrier()  # as in `_settle`
        if x0 is not None:
            tl.store(x0 + at, y0, mask=inside)
        if x1 is not None:
            tl.store(x1 + at, y1, mask=inside)
    else:
        y0 = _read(x0, at, inside)
        if x1 is not None:
            y1 = _read(x1, at, inside)
    new = _activate(y0, scale, CHANNELS, EPSILON)
    tl.store(d2 + at, new, mask=inside)
    tl.store(m0 + at, older - new, mask=inside)
    tl.store(m1 + at, old + new, mask=inside)
    tl.store(m2 + at, new - old, mask=inside)
    if m3 is not None:
        newer = _activate(y1, scale, CHANNELS, EPSILON)
        tl.store(d3 + at, newer, mask=inside)
        tl.store(m3 + at, old - newer, mask=inside)


def settle(products: list[Tensor], bias: Tensor, frames: list[Tensor]) -> list[Tensor]:
    _launch(_settle, *_filled(products, 4), bias, *_filled(frames, 2))
    return products[:-2]


def mix(
    products: list[Tensor], bias: Tensor | None, frames: list[Tensor], gamma: Tensor, past: list[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    mixes = list(products) or [torch.empty_like(past[0]) for _ in range(len(frames) + 2)]
    new = [torch.empty_like(past[0]) for _ in mixes[2:]]
    _launch(_mix, *_filled(mixes, 4), bias, *_filled(frames, 2), gamma, *past, *_filled(new, 2), EPSILON=EPSILON)
    return mixes, [*past, *new][-2:]


def _filled(tensors: list[Tensor], count: int) -> list[Tensor | None]:
    assert all(tensor.is_contiguous() for tensor in tensors)
    return [*tensors, *[None] * (count - len(tensors))]


def _launch(kernel: Any, first: Any, *others: Tensor | None, **constants: float) -> None:
    pixels, channels = first.shape[:-1].numel(), first.shape[-1]
    padded = triton.next_power_of_2(channels)
    each = max(1, TILE // padded)
    grid = (triton.cdiv(pixels, each),)
    kernel[grid](first, *others, pixels, channels, padded, each, **constants, num_warps=4, enable_fp_fusion=True)
