"""What lies between a transformer layer's matrix products and attention.

Activations are `[batch, tokens, dim]`. A gate, shift or scale is `[batch or 1, latent frames or 1, dim]`.
"""

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, rms_norm

from ..rope import TIME_CHANNELS, rotate
from ..skeleton import EPS
from .twin import twinned

TWINS = ".layer_triton"


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    if shift.shape[:2] == (1, 1):  # one noise level: the norm's own affine step does it in the same kernel
        return layer_norm(x, x.shape[-1:], scale[0, 0], shift[0, 0], EPS)
    normal = layer_norm(x, x.shape[-1:], eps=EPS).unflatten(1, (shift.shape[1], -1))
    return torch.addcmul(shift[:, :, None], normal, scale[:, :, None]).flatten(1, 2)


@twinned(TWINS)
def add(x: Tensor, y: Tensor, gate: Tensor | None) -> Tensor:
    """`x + gate y`."""
    if gate is None:
        return x + y
    by_frame = (gate.shape[1], -1)
    return torch.addcmul(x.unflatten(1, by_frame), y.unflatten(1, by_frame), gate[:, :, None]).flatten(1, 2)


@twinned(TWINS)
def add_and_modulate(x: Tensor, y: Tensor, gate: Tensor | None, shift: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """The residual stream after one step, and the input of the next."""
    x = add.plain(x, y, gate)
    return x, modulate(x, shift, scale)


@twinned(TWINS)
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
    """Rotate q and k, put k and v into their contiguous slots, and give q. All are `[tokens, heads, channels]`.

    With `gains`, q and k first go through RMS norms that have these weights.
    """
    if gains is not None:
        q, k = (
            rms_norm(x.flatten(1), gain.shape, gain, EPS).view(x.shape) for x, gain in zip((q, k), gains, strict=True)
        )
    keys.copy_(rotate(k, rope))
    values.copy_(v)
    if unrotated is not None:
        unrotated.copy_(k[..., :TIME_CHANNELS])
    return rotate(q, rope).to(q.dtype)


@twinned(TWINS)
def merge(rest: Tensor, sink: Tensor, rest_lse: Tensor, sink_lse: Tensor, bias: float) -> Tensor:
    """Attention over two sets of keys, from that over each and its log-sum-exp, with `bias` on the sink's logits.

    Outputs are `[batch, tokens, heads, 128]`, and log-sum-exps `[batch, tokens, heads]`.
    """
    return rest.lerp(sink, (sink_lse + bias - rest_lse).sigmoid().to(rest.dtype)[..., None])
