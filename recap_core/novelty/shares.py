"""Which patches a bank keeps. The bank follows this on the CPU, and a scorer that mirrors it on the device."""

import torch
from torch import Tensor


def bank_room(latent_frames: float, tokens: int) -> int:
    """The patches in a bank of that many latent frames' worth, of `tokens` patches each."""
    return max(1, round(latent_frames * tokens))


def survivors(scores: Tensor, scenes: Tensor, begun: int, room: int) -> Tensor:
    """The indices of the `room` patches that stay, best first. Of equal scores, the earlier wins.

    `scenes` numbers each patch's scene. Each of the `begun` scenes is sure of an equal share for its own best,
    and whatever room that leaves goes to the best of the rest. A patch that scores 0 has no claim on a share.
    """
    ranking = scores.argsort(descending=True, stable=True)
    if begun == 1:
        return ranking[:room]
    grouped, order = scenes[ranking].sort(stable=True)
    place = (torch.arange(len(order), device=order.device) - torch.searchsorted(grouped, grouped))[order.argsort()]
    unsure = (place >= max(1, room // begun)) | (scores[ranking] <= 0)
    return ranking[unsure.int().argsort(stable=True)[:room].sort().values]
