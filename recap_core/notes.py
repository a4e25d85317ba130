"""What a user should be told about a request: the real times, and what is untried."""

from .presets import SELF_FORCING
from .request import Request
from .request.inputs import first_step
from .runs.head import Plan
from .timeline import clock, timeline_of


def notes(request: Request) -> list[str]:
    lines = []
    backbone, begun = request.backbone, request.given_latent_frames // request.backbone.block
    given = clock(backbone.time_of(begun))
    if request.past and (later := [index for index in request.inputs if index > begun]):
        span = f"{given} to {clock(backbone.time_of(later[0]))}"
        lines.append(f"Making {span} of {request.past.name} again, with seed {request.seed_at(begun)}.")
    elif request.past:
        lines.append(f"Going on from {request.past.name} at {given}, with seed {request.seed_at(begun)}.")
    elif begun:
        lines.append(f"The start lasts until {given}.")
        if not backbone.trained_to_start:
            lines.append(f"{backbone.name} was not trained to start from given frames, so the join may show.")
    elif request.held is not None:
        lines.append("The start image is the first frame.")
    if (reused := len(request.reused)) > begun:
        seconds = min(backbone.time_of(reused), request.video.seconds)
        lines.append(f"Reused {seconds:.1f} s of {request.video.seconds:.1f} s from an earlier run.")
    if request.source:
        steps = len(backbone.sigmas)
        taken = steps - first_step(request.source.strength, steps)
        lines.append(
            f"Following the source with the last {taken} of {steps} steps. "
            "Video to video has been tried on the miniature model only."
        )
        if (followed := request.source.latents.shape[1] // backbone.block) < request.blocks:
            lines.append(f"The source ends at {clock(backbone.time_of(followed))}, and the rest is made without it.")
    if (size := request.video.size) != backbone.size and size == SELF_FORCING.size:  # left from another backbone
        lines.append("{} was trained at {}x{}, and this video is {}x{}.".format(backbone.name, *backbone.size, *size))
    if begun == request.blocks:
        lines.append("That fills the whole length, so nothing new is made. The length is the total.")
    lines += _about_pins(request)
    for block, prompt in request.prompts_by_block.items():
        name = prompt.label or "A new prompt"
        if max(1, begun) <= block < request.blocks:
            change = "opens a scene" if prompt.scene else "cuts in" if prompt.cut else "takes over"
            seed = "" if prompt.seed is None else f", with seed {prompt.seed}"
            image = "" if prompt.opening is None else " on its image"
            lines.append(f"{name} {change}{image} at {clock(backbone.time_of(block))}{seed}.")
            if prompt.scene and backbone.shot_words and prompt.announced is None:
                lines.append(
                    f"{backbone.name} was trained to read {backbone.shot_words.strip()!r} there, "
                    "which only a timeline's 'scene:' can add."
                )
        elif block >= request.blocks and prompt.label:
            return [*lines, f"The video ends at {clock(request.video.seconds)}, before {name[0].lower()}{name[1:]}."]
    return lines


def _about_pins(request: Request) -> list[str]:
    counts = [
        f"{sum(len(pin.patches) for pin in pins)}" + f" from {clock(request.backbone.time_of(block))}" * (block > 0)
        for block, pins in request.pins_by_block.items()
    ]
    pinned = f"Patches pinned in the bank: {', '.join(counts)}. Pinning has been tried on the miniature model only."
    late = [pin.seconds for pin in request.pins if request.backbone.block_at(pin.seconds) >= request.blocks]
    return [pinned] * bool(counts) + [f"The video ends before the pin for {clock(at)}." for at in sorted(set(late))]


def describe(plan: Plan, blocks: int) -> str:
    """A run of which this many blocks are finished."""
    video = plan.video
    done = min(video.seconds, video.backbone.time_of(blocks))
    facts = "{:.1f} s of {:.1f} s made, {}x{}, {}".format(done, video.seconds, *video.size, video.backbone.name)
    return f"{facts}, seed {video.seed}\n{timeline_of(plan.prompts)}"
