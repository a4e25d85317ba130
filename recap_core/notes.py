"""What a user should be told about a request: the real times, and what is untried."""

from .geometry import FPS, frames_in
from .request import Request
from .timeline import clock


def notes(request: Request) -> list[str]:
    lines = []
    backbone, given = request.backbone, clock(frames_in(request.given_latent_frames) / FPS)
    if request.past:
        lines.append(f"Going on from {request.past.name} at {given}, with seed {request.seed}.")
    elif request.given_latent_frames:
        lines.append(f"The start lasts until {given}.")
        if not backbone.trained_to_start:
            lines.append(f"{backbone.name} was not trained to start from given frames, so the join may show.")
    if request.given_latent_frames == request.latent_frames:
        lines.append("That fills the whole length, so nothing new is made. The length is the total.")
    if pinned := sum(len(pin.patches) for pin in request.pins):
        lines.append(f"Patches pinned in the bank: {pinned}. Pinning has been tried on the miniature model only.")
    for block, prompt in request.prompts_by_block.items():
        if max(1, request.given_latent_frames // backbone.block) <= block < request.blocks:
            change = "cuts in" if prompt.cut else "takes over"
            lines.append(f"{prompt.label or 'A new prompt'} {change} at {clock(request.time_of(block))}.")
    return lines
