"""Fits a narrow Wan VAE to the miniature's fixed latent space, one half at a time.

Each half is trained with the shortest reach in time that its job needs, and padded with zeros to Wan's
kernels when saved. That costs a third as much, and the thousandth latent frame is treated like the second.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from recap_core.geometry import FRAMES_PER_LATENT
from recap_core.mini import world
from recap_core.vae.carry import Carry
from recap_core.vae.layers import CausalConv, FrameAttention, Residual
from recap_core.vae.resample import TimeHalving
from recap_core.vae.scale import MEAN, STD
from recap_core.vae.wan import WanDecoder, WanEncoder

from .optimise import Weights, optimise

WIDTH = 8
DECODER_STEPS, ENCODER_STEPS = 4000, 2000
BATCH = 4
CROP = 8  # the side of the latent crops that the decoder sees
SCALE = 8  # pixels of a frame to one of a latent frame


def train_decoder(steps: int = DECODER_STEPS) -> Iterator[Weights]:
    decoder = WanDecoder(WIDTH)
    _set_affine(decoder.conv2, 1 / torch.tensor(STD), -torch.tensor(MEAN) / torch.tensor(STD))

    def loss_at(step: int) -> Tensor:
        latents, frames = _clips(FRAMES_PER_LATENT + 1)
        latents = latents + 0.15 * torch.rand(BATCH, 1, 1, 1, 1) * torch.randn(latents.shape)
        corners = torch.randint(-2, latents.shape[-1] - CROP + 3, (BATCH, 2))  # borders get their share
        corners = corners.clamp(0, latents.shape[-1] - CROP)
        latents, frames = _crop(latents, corners, CROP), _crop(frames, SCALE * corners, SCALE * CROP)
        return _distance(decoder(latents, Carry()), frames.movedim(2, -1))

    return _train(decoder, loss_at, steps, sees_the_past=decoder.decoder["conv1"])


def train_encoder(steps: int = ENCODER_STEPS) -> Iterator[Weights]:
    """A latent frame shows the last of its frames, so single frames teach all there is to learn."""
    encoder = WanEncoder(WIDTH)
    _set_affine(encoder.conv1, torch.tensor(STD), torch.tensor(MEAN))
    for layer in encoder.modules():
        if isinstance(layer, TimeHalving):
            _set_affine(layer, torch.ones(layer.out_channels), torch.zeros(1))

    def loss_at(step: int) -> Tensor:
        latents, frames = _clips(1)
        frames = frames + 0.04 * torch.rand(BATCH, 1, 1, 1, 1) * torch.randn(frames.shape)
        return _distance(encoder(frames.movedim(2, -1), Carry()), latents)

    return _train(encoder, loss_at, steps)


def _train(
    half: nn.Module, loss_at: Callable[[int], Tensor], steps: int, sees_the_past: nn.Module | None = None
) -> Iterator[Weights]:
    shapes = {key: tensor.shape for key, tensor in half.state_dict().items()}
    for layer in half.modules():
        if isinstance(layer, CausalConv) and layer.weight.requires_grad:
            layer.history = int(layer is sees_the_past)
            layer.weight = nn.Parameter(layer.weight[:, :, -1 - layer.history :].detach().clone())
        if isinstance(layer, Residual):
            layer.second[1].weight.data.mul_(0.1)
        if isinstance(layer, FrameAttention):  # it would learn other things from crops than from whole images
            for parameter in layer.requires_grad_(False).proj.parameters():
                parameter.zero_()
    kernels = [p for p in half.parameters() if p.requires_grad and p.ndim > 3 and min(p.shape[:2]) > 3]
    for weights in optimise(half, kernels, loss_at, steps):
        yield {
            key: functional.pad(tensor, (0, 0, 0, 0, shapes[key][2] - tensor.shape[2], 0))
            if tensor.ndim == 5
            else tensor
            for key, tensor in weights.items()
        }


def _set_affine(conv: CausalConv, scale: Tensor, shift: Tensor) -> None:
    """Fix a layer to scale and shift the first channels of its latest step in time."""
    assert conv.bias is not None
    conv.requires_grad_(False)
    conv.weight.zero_()[: len(scale), : len(scale), -1, 0, 0] = scale.diag()
    conv.bias.zero_()[: len(scale)] = shift


def _clips(length: int) -> tuple[Tensor, Tensor]:
    """The latents and the `[batch, length, 3, 128, 128]` frames, in -1..1, of one or two latent frames.

    Colours, sizes and places vary more than the transformer's do, so that the VAE shows what it is given
    and not what it expects.
    """

    def sometimes(share: float, size: tuple[int, ...]) -> Tensor:
        return torch.rand(size) * (torch.rand(size[:2]) < share).view(*size[:2], *[1] * (len(size) - 2))

    def drawn(choices: Tensor) -> Tensor:
        return choices[torch.randint(len(choices), (BATCH, 1))]

    latent_frame = (torch.arange(length) > 0).long()
    cut = latent_frame * (torch.rand(BATCH, 1) < 0.25)  # 1 in the frames that follow a cut

    def per_shot(draw: Callable[[], Tensor]) -> Tensor:
        return torch.cat([draw(), draw()], dim=1)[torch.arange(BATCH)[:, None], cut]

    def strayed(colours: Tensor, share: float) -> Tensor:
        return colours.lerp(torch.rand(colours.shape), sometimes(share, (BATCH, 1, 1, 1)))

    scene = strayed(drawn(world.SCENE_COLOURS), 0.2)
    colours = per_shot(
        lambda: strayed(torch.stack([drawn(world.RING_COLOURS), drawn(world.CENTRE_COLOURS)], dim=2), 0.5)
    )
    sizes = per_shot(lambda: (0.9 + 0.2 * torch.rand(BATCH, 1)) * (torch.rand(BATCH, 1) < 0.8))
    times = per_shot(lambda: world.LAP * torch.rand(BATCH, 1)) + torch.arange(length) / FRAMES_PER_LATENT
    places = world.orbit(times) + sometimes(0.3, (BATCH, 1, 1)) * 4 * torch.randn(BATCH, 1, 2)
    frames = world.paint(world.scenery(scene, world.SIDE), places, colours, sizes)
    sketches = functional.avg_pool3d(frames[:, ::FRAMES_PER_LATENT], (1, 4, 4))
    return world.to_latents(sketches), 2 * frames - 1


def _crop(batch: Tensor, corners: Tensor, side: int) -> Tensor:
    pairs = zip(batch, corners.tolist(), strict=True)
    return torch.stack([item[..., y : y + side, x : x + side] for item, (y, x) in pairs])


def _distance(made: Tensor, wanted: Tensor) -> Tensor:
    """Like the absolute error for small misses, which keeps flat colours true, and stricter on large ones."""
    return functional.l1_loss(made, wanted) + functional.mse_loss(made, wanted)
