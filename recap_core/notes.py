"""What a user should be told about a request: the real times, and what is untried."""

from .request import Request
from .timeline import clock


def notes(request: Request) -> list[str]:
    lines = []
    backbone, begun = request.backbone, request.given_latent_frames // request.backbone.block
    given = clock(backbone.time_of(begun))
    if request.past:
        lines.append(f"Going on from {request.past.name} at {given}, with seed {request.seed}.")
    elif begun:
        lines.append(f"The start lasts until {given}.")
        if not backbone.trained_to_start:
            lines.append(f"{backbone.name} was not trained to start from given frames, so the join may show.")
    if begun == request.blocks:
        lines.append("That fills the whole length, so nothing new is made. The length is the total.")
    if pinned := request.pinned_patches:
        lines.append(f"Patches pinned in the bank: {pinned}. Pinning has been tried on the miniature model only.")
    for block, prompt in request.prompts_by_block.items():
        if max(1, begun) <= block < request.blocks:
            change = "cuts in" if prompt.cut else "takes over"
            lines.append(f"{prompt.label or 'A new prompt'} {change} at {clock(backbone.time_of(block))}.")
    return lines
