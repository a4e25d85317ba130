"""The one forward pass, over any module tree with Wan's names: our skeleton or ComfyUI's own model.

Layers are always called and their weights never read, because the host applies LoRA, fp8, GGUF and
offloading inside the call. The `modulation` tables are the exception: they are plain parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from einops import rearrange
from torch import Tensor

from .attention import attend
from .kernels.layer import add, add_and_modulate, modulate
from .skeleton import HEAD_DIM, WanShape

TextKV = Sequence[tuple[Tensor, Tensor]]  # each layer's keys and values of a prompt


@dataclass(frozen=True)
class Projected:
    """A layer's q, k and v as `[batch, tokens, heads, 128]`, and the RMS norms that q and k have yet to go through."""

    q: Tensor
    k: Tensor
    v: Tensor
    norm_q: Any
    norm_k: Any

    def normalised(self) -> tuple[Tensor, Tensor, Tensor]:
        return _heads(self.norm_q(self.q.flatten(2))), _heads(self.norm_k(self.k.flatten(2))), self.v

    def gains(self) -> tuple[Tensor, Tensor]:
        """The norms' weights, with any LoRA in them: what they make of ones."""
        ones = self.q.new_ones(1, 1, self.q.shape[2:].numel())
        return self.norm_q(ones).flatten(), self.norm_k(ones).flatten()


class Context(Protocol):
    """What a block attends to."""

    def write(self, layer: int, projected: Projected) -> Tensor:
        """Take the block's own keys and values, and give its queries as `read` wants them."""

    def read(self, layer: int, q: Tensor) -> Tensor:
        """Attend over the block and whatever is remembered."""


@dataclass(frozen=True)
class Modulation:
    """All that the network derives from a noise level. Scales already include their 1."""

    layers: Tensor  # [layers, 6, batch, latent frames or 1, dim]: shift, scale and gate of attention, then of the FFN
    head: Tensor  # [2, batch, latent frames or 1, dim]: shift and scale


@dataclass(frozen=True)
class Transformer:
    """A Wan module tree, and the device and precision in which it computes. It holds no state."""

    net: Any
    device: torch.device
    dtype: torch.dtype
    attention: str = "exact"  # or a lossy choice of `backends.CHOICES`, for attention to the cache

    @property
    def shape(self) -> WanShape:
        net = self.net
        return WanShape(net.dim, net.ffn_dim, len(net.blocks), net.text_dim, net.freq_dim, net.in_dim)

    def read_text(self, embeds: Tensor) -> TextKV:
        """Project `[batch, tokens, text_dim]` embeddings for every layer."""
        text = self.net.text_embedding(embeds.to(self.device, self.dtype))
        return [_keys_and_values(block.cross_attn, text) for block in self.net.blocks]

    def modulation(self, sigmas: Sequence[float] | Sequence[Sequence[float]]) -> Modulation:
        """For a noise level per batch item, or per latent frame of each. The timestep is `1000 sigma`, unrounded."""
        net, half = self.net, self.net.freq_dim // 2
        frequencies = 10000.0 ** (-torch.arange(half, dtype=torch.float64) / half)
        angles = 1000 * torch.tensor(sigmas, dtype=torch.float64).view(-1, 1) * frequencies
        waves = torch.cat([angles.cos(), angles.sin()], dim=1).to(self.dtype)
        time = net.time_embedding(waves.to(self.device))

        def offset(table: Tensor, by: Tensor) -> Tensor:
            total = table.to(self.device, torch.float32) + by
            total[:, 1::3] += 1
            return total.transpose(0, 1).unflatten(1, (len(sigmas), -1)).to(self.dtype).contiguous()

        projected = net.time_projection(time).unflatten(1, (6, -1))
        layers = torch.stack([offset(block.modulation, projected) for block in net.blocks])
        return Modulation(layers, offset(net.head.modulation, time[:, None]))

    def velocity(self, latents: Tensor, modulation: Modulation, text: TextKV, context: Context) -> Tensor:
        """A denoising pass over `[batch, channels, latent frames, height, width]`: noise minus x0, in float32."""
        x = self.net.head.head(self._layers(len(self.net.blocks), latents, modulation, text, context))
        length, rows = latents.shape[2], latents.shape[3] // 2
        return rearrange(x.float(), "b (f h w) (p q c) -> b c f (h p) (w q)", f=length, h=rows, p=2, q=2)

    def remember(self, latents: Tensor, modulation: Modulation, text: TextKV, context: Context) -> None:
        """The clean pass. It stops once `context` has the last layer's keys and values."""
        last = len(self.net.blocks) - 1
        h = self._layers(last, latents, modulation, text, context)
        context.write(last, _project(self.net.blocks[last].self_attn, h))

    def _layers(self, count: int, latents: Tensor, modulation: Modulation, text: TextKV, context: Context) -> Tensor:
        """The first `count` layers. Gives the modulated input of what follows them: a layer, or the head."""
        tables = [table.unbind() for table in (*modulation.layers, modulation.head)]
        x = self._embed(latents)
        h = modulate(x, *tables[0][:2])
        for index in range(count):
            block, (gate, ffn_shift, ffn_scale, ffn_gate) = self.net.blocks[index], tables[index][2:]
            own, cross = block.self_attn, block.cross_attn
            x = add(x, own.o(context.read(index, context.write(index, _project(own, h))).flatten(2)), gate)
            h = attend(_heads(cross.norm_q(cross.q(block.norm3(x)))), *text[index])
            x, h = add_and_modulate(x, cross.o(h.flatten(2)), None, ffn_shift, ffn_scale)
            x, h = add_and_modulate(x, block.ffn(h), ffn_gate, *tables[index + 1][:2])
        return h

    def _embed(self, latents: Tensor) -> Tensor:
        patches = self.net.patch_embedding(latents.float())  # this one layer is always float32
        return patches.flatten(2).transpose(1, 2).to(self.dtype).contiguous()


def _project(attention: Any, x: Tensor) -> Projected:
    q, k, v = (_heads(layer(x)) for layer in (attention.q, attention.k, attention.v))
    return Projected(q, k, v, attention.norm_q, attention.norm_k)


def _keys_and_values(attention: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    return _heads(attention.norm_k(attention.k(x))), _heads(attention.v(x))


def _heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (-1, HEAD_DIM))
