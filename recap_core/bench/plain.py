"""RECAP as the paper describes it, with no savings: the baseline for timings and a reference for tests.

It keeps every key and value, picks the bank from all of them afresh, and joins and rotates the whole
memory in every layer of every pass. It shares no arithmetic with `model/` and `memory/`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from ..model.forward import Transformer
from ..request import Request
from ..sampling.noise import noise

Layers = list[tuple[Tensor, Tensor]]  # each layer's unrotated keys and values


@torch.inference_mode()
def plain_rollout(model: Transformer, request: Request, score: Callable[[Tensor], Tensor]) -> Iterator[Tensor]:
    """Each block's latents, for a window of 6, a sink of 1 and blocks of 3. `score` is given each in turn."""
    net, grid, settings = model.net, request.grid, request.memory
    embeds = request.prompts[0].embeds
    text = net.text_embedding(functional.pad(embeds, (0, 0, 0, 512 - len(embeds))).to(model.device, model.dtype))
    texts = [(block.cross_attn.norm_k(block.cross_attn.k(text)), block.cross_attn.v(text)) for block in net.blocks]
    size, tokens = (16, 3, *grid.latent_size), grid.tokens
    kept: Layers = [(text[:0], text[:0])] * len(texts)
    scores: list[float] = []

    for index in range(request.blocks):
        first = 3 * index
        contenders = [token for token in range(tokens, first * tokens) if scores[token] > 0]
        bank = sorted(contenders, key=lambda token: -scores[token])[: round(settings.bank_frames * tokens)]
        window = [0, first - 2, first - 1] if index else []
        seen = [at * tokens + patch for at in window for patch in range(tokens)] + bank
        times = [time for time in range(len(window)) for _ in range(tokens)] + [0] * len(bank)
        times += [len(window) + token // tokens for token in range(3 * tokens)]
        patches = [token % tokens for token in (*seen, *range(3 * tokens))]
        positions = torch.tensor([(t, *divmod(p, grid.cols)) for t, p in zip(times, patches, strict=True)])
        bias = torch.zeros(len(positions))
        bias[: tokens if index else 0] = math.log(settings.sink_strength)
        past = (kept, torch.tensor(seen, dtype=torch.long, device=model.device))
        context = (texts, past, _rope(positions).to(model.device), bias.to(model.device, model.dtype))

        clean = torch.zeros(size, device=model.device)
        for step, sigma in enumerate(request.backbone.sigmas):
            noisy = (1 - sigma) * clean + sigma * noise(request.seed, index, step, size).to(model.device)
            clean = noisy - sigma * _forward(net, noisy, sigma, *context)[0]
        new = _forward(net, clean, 0, *context)[1]
        kept = [(torch.cat([k, k2]), torch.cat([v, v2])) for (k, v), (k2, v2) in zip(kept, new, strict=True)]
        scores += score(clean).flatten().tolist()
        yield clean


def _rope(positions: Tensor) -> Tensor:
    axes = zip(positions.double().T, (44, 42, 42), strict=True)
    angles = torch.cat([axis[:, None] / 1e4 ** (torch.arange(0, n, 2).double() / n) for axis, n in axes], dim=1)
    return torch.polar(torch.ones_like(angles), angles).to(torch.complex64)[:, None]


def _rotate(x: Tensor, rope: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 64, 2)))
    return torch.view_as_real(pairs * rope).flatten(1).to(x.dtype)


def _attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    q, k, v = (rearrange(x, "n (h d) -> 1 h n d", d=128) for x in (q, k, v))
    out = functional.scaled_dot_product_attention(q, k, v, None if bias is None else bias[None, None, None])
    return rearrange(out, "1 h n d -> n (h d)")


def _forward(
    net: Any, latents: Tensor, sigma: float, texts: Layers, past: tuple[Layers, Tensor], rope: Tensor, bias: Tensor
) -> tuple[Tensor, Layers]:
    def norm(x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], eps=1e-6)

    angles = 1000 * sigma / 1e4 ** (torch.arange(net.freq_dim // 2).double() / (net.freq_dim // 2))
    time = net.time_embedding(torch.cat([angles.cos(), angles.sin()]).to(bias.dtype).to(bias.device))
    x = rearrange(net.patch_embedding(latents[None]), "1 c f h w -> (f h w) c").to(bias.dtype).contiguous()
    projected, (kept, seen), new = net.time_projection(time).view(6, -1), past, []
    for block, text, (old_k, old_v) in zip(net.blocks, texts, kept, strict=True):
        e = (block.modulation[0] + projected).to(x.dtype)
        own, cross, h = block.self_attn, block.cross_attn, norm(x) * (1 + e[1]) + e[0]
        q, k, v = own.norm_q(own.q(h)), own.norm_k(own.k(h)), own.v(h)
        new.append((k, v))
        keys, values = _rotate(torch.cat([old_k[seen], k]), rope), torch.cat([old_v[seen], v])
        x = x + own.o(_attend(_rotate(q, rope[-len(q) :]), keys, values, bias)) * e[2]
        x = x + cross.o(_attend(cross.norm_q(cross.q(block.norm3(x))), *text))
        x = x + block.ffn(norm(x) * (1 + e[4]) + e[3]) * e[5]
    shift, scale = (net.head.modulation[0] + time).to(x.dtype)
    out = net.head.head(norm(x) * (1 + scale) + shift).float()
    return rearrange(out, "(f h w) (p q c) -> c f (h p) (w q)", f=3, h=latents.shape[2] // 2, p=2, q=2), new
