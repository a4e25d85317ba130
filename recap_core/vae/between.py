"""All that lies between the convolutions of a pair of frames. `between_triton` has the twins.

With carried frames d0, d1, new frames d2, d3 and time taps g0, g1, g2, two frames cost four 2D convolutions
and not six (Winograd's F(2, 3), along time):

    m0 = (d0 - d2) * g0    m1 = (d1 + d2) * (g0 + g1 + g2) / 2    y0 = m0 + m1 + m2
    m3 = (d1 - d3) * g2    m2 = (d2 - d1) * (g0 - g1 + g2) / 2    y1 = m1 - m2 - m3

The brackets on the left are the *mixes*, and m0 to m3 the *products*. A single frame needs only the first three.
Every frame, mix and product is a contiguous `[batch, height, width, channels]`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from ..model.kernels.twin import twinned

EPSILON = 1e-20


def normalise(x: Tensor, gamma: Tensor) -> Tensor:
    return functional.rms_norm(x, gamma.shape, gamma, EPSILON)


def _top_rows(*args: Any) -> tuple[Any, ...]:
    return tree_map_only(Tensor, lambda tensor: tensor[:1, :3] if tensor.ndim == 4 else tensor, args)


@twinned(".between_triton", _top_rows)
def settle(products: list[Tensor], bias: Tensor, frames: list[Tensor]) -> list[Tensor]:
    """A convolution's output, plus `frames` if there are any. It is written over the first products."""
    outputs = _add_up(products, bias)
    for output, frame in zip(outputs, frames, strict=False):
        output += frame
    return outputs


@twinned(".between_triton", _top_rows)
def mix(
    products: list[Tensor], bias: Tensor | None, frames: list[Tensor], gamma: Tensor, past: list[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """From one convolution's products to the next one's mixes, and the frames that it must carry.

    The output of `products` is added to `frames` in place, then normalised and activated. Either may be empty.
    The mixes are written over the products.
    """
    if bias is not None:
        outputs = _add_up(products, bias)
        frames = [frame.add_(output) for frame, output in zip(frames, outputs, strict=False)] or outputs
    new = [functional.silu(normalise(frame, gamma), inplace=True) for frame in frames]
    mixes = list(products) or [torch.empty_like(new[0]) for _ in range(len(new) + 2)]
    torch.sub(past[0], new[0], out=mixes[0])
    torch.add(past[1], new[0], out=mixes[1])
    torch.sub(new[0], past[1], out=mixes[2])
    if len(new) == 2:
        torch.sub(past[1], new[1], out=mixes[3])
    return mixes, [*past, *new][-2:]


def _add_up(products: list[Tensor], bias: Tensor) -> list[Tensor]:
    """The second product goes into both frames, so the bias is added once. With one frame it is left as it is."""
    m0, m1, m2, *last = products
    if not last:
        return [m0.add_(m1).add_(m2).add_(bias)]
    m1 += bias
    return [m0.add_(m1).add_(m2), m1.sub_(m2).sub_(last[0])]
