"""Putting things into the bank by hand: a reference image, or what another run's bank held."""

from collections.abc import Callable
from dataclasses import replace
from itertools import repeat

import numpy as np
import torch
from PIL import Image, ImageChops, ImageOps
from torch import Tensor

from .errors import RecapError, check_range
from .geometry import PATCH
from .presets import HeliosBackbone
from .request import Request, scenes_of
from .request.inputs import Pin
from .runs import Run
from .start import encode
from .vae.wan import WanEncoder
from .video.stills import BACKDROP, opaque
from .visual.tiles import as_tiles, cut

COVERED = 0.25  # a patch is pinned if more of it than this is opaque
BLANK_TILE = torch.full((PATCH, PATCH, 3), BACKDROP, dtype=torch.uint8)  # from a run that had no decoder


def masked(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The image as RGBA, transparent wherever the mask is dark or transparent. The mask may be any size."""
    whole, stencil = Image.fromarray(image).convert("RGBA"), Image.fromarray(mask).convert("RGBA")
    alpha = stencil.getchannel("A")
    keep = stencil.convert("L") if np.asarray(alpha).all() else alpha
    whole.putalpha(ImageChops.multiply(whole.getchannel("A"), keep.resize(whole.size)))
    return np.array(whole)


def pin_picture(
    request: Request,
    image: np.ndarray,
    encoder: WanEncoder,
    embeds: Tensor | None = None,
    on_frame: Callable[[], None] = lambda: None,
) -> Pin:
    """Pin all that is opaque in an image. It is scaled to fit inside the video's frame, and encoded as a still block.

    `embeds` describe the image. Without them the prompt in force as the pin starts does, and the pin is weaker
    if that prompt leaves the subject out.
    """
    size, block = (request.width, request.height), request.backbone.block
    fitted = ImageOps.pad(Image.fromarray(image).convert("RGBA"), size, Image.Resampling.LANCZOS, (0, 0, 0, 0))
    chosen = torch.from_numpy(np.array(fitted.getchannel("A").reduce(request.backbone.patch)) > 255 * COVERED)
    if not chosen.any():
        raise RecapError("There is nothing to pin: the image is transparent, or its mask is black or too small.")
    still = opaque(np.array(fitted))
    latents = encode(encoder, repeat(still), block, on_frame)
    tiles = torch.from_numpy(as_tiles(cut(still, request.grid)[chosen.numpy()]))
    return Pin(latents, (block - 1) * request.grid.tokens + chosen.flatten().nonzero()[:, 0], tiles, embeds)


def carry_bank(run: Run, share: float = 1.0, seconds: float = 0.0) -> tuple[Pin, ...]:
    """The run's own pins, and the best `share` of what its bank held at the end: a pin for each block.

    They start at `seconds` in the new video. A share takes the best of each scene.
    """
    check_range("The share of the bank to carry", share, 0, 1)
    if isinstance(run.video.backbone, HeliosBackbone):
        raise RecapError(f"{run.name} was made with Helios, whose bank cannot be carried.")
    if not run.video.has_bank:
        raise RecapError(f"{run.name} was made without a bank, so it has none to carry.")
    video, size = run.video, run.video.backbone.block
    memory, block_tokens = video.start_memory(), size * video.grid.tokens
    assert memory.bank is not None
    prompts = video.schedule(run.prompts)
    scenes = scenes_of(prompts)
    for index, kept in enumerate(run.kept):
        if index in scenes:
            memory.scene(index * size)
        if (scores := kept.read().scores) is not None:
            memory.observe(index * size, scores)
    held = memory.bank.best(round(share * len(memory.bank.patches))).sort().values

    def text_at(block: int) -> Tensor:
        return prompts[max(at for at in prompts if at <= block)].embeds

    pins = [
        replace(pin, embeds=text_at(block) if pin.embeds is None else pin.embeds, seconds=seconds)
        for pin in run.pins
        if (block := video.backbone.block_at(pin.seconds)) < run.blocks
    ]
    blocks, counts = (held // block_tokens).unique_consecutive(return_counts=True)
    for block, patches in zip(blocks.tolist(), held.split(counts.tolist()), strict=True):
        record = run.kept[block].read()
        tiles = torch.stack([record.tiles.get(patch, BLANK_TILE) for patch in patches.tolist()])
        pins.append(Pin(record.latents.clone(), patches % block_tokens, tiles, text_at(block), seconds))
    if not pins:
        raise RecapError(f"There is nothing to carry from the bank of {run.name}.")
    return tuple(pins)
