"""Prompts placed by time, and several seeds in one queue."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..recap_core.errors import RecapError
from ..recap_core.presets import SHOT_WORDS
from ..recap_core.spec.seeds import parse_seeds
from ..recap_core.timeline import clock, encode_timeline, parse_time, parse_timeline
from .host.checks import verdict
from .host.conditioning import host_conditioning, host_prompts, typed_text
from .host.progress import check_cancelled
from .host.starts import HostFrames
from .sockets import DIRECTING

EXAMPLE = "A fox trots through a snowy forest.\n0:12 The fox stops and looks up.\n0:30 cut: The fox asleep in its den."


class Timeline(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapTimeline",
            display_name="Prompt Timeline",
            category=DIRECTING,
            description="Several prompts in one box, each after the time at which it takes over.",
            search_aliases=["recap", "prompt schedule", "prompt travel", "storyboard"],
            inputs=[
                io.Clip.Input("clip", tooltip="UMT5, from Load CLIP with type wan."),
                io.String.Input(
                    "timeline",
                    multiline=True,
                    default=EXAMPLE,
                    tooltip="A prompt a line, after its time: '0:12 a car passes'. "
                    "Put 'cut:' after the time for a new shot, 'scene:' for a new place, "
                    "and 'seed 7:' to try that line with a seed of its own.",
                ),
            ],
            outputs=[io.Conditioning.Output()],
        )

    @classmethod
    def validate_inputs(cls, timeline: str | None) -> bool | str:
        return verdict(parse_timeline, timeline)

    @classmethod
    def execute(cls, clip: Any, timeline: str) -> io.NodeOutput:
        def encode(text: str) -> Tensor:
            check_cancelled()
            return host_prompts(clip.encode_from_tokens_scheduled(clip.tokenize(text)))[0].embeds

        prompts = encode_timeline(parse_timeline(timeline), lambda texts: [*map(encode, texts)], SHOT_WORDS)
        return io.NodeOutput(host_conditioning(prompts))


class PromptAt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapPromptAt",
            display_name="Prompt At Time",
            category=DIRECTING,
            description="Adds a prompt that takes over at a given time. Chain as many as you like.",
            search_aliases=["recap", "prompt schedule", "cut", "scene", "storyboard", "keyframe"],
            inputs=[
                io.Conditioning.Input("earlier", tooltip="The opening prompt, or the timeline so far."),
                io.Conditioning.Input("prompt", tooltip="The prompt that takes over."),
                io.String.Input("time", default="0:12", tooltip="From the video's start: 12, 12s or 0:12."),
                io.Boolean.Input(
                    "cut",
                    default=False,
                    tooltip="Begin a new shot: forget the last moments, but keep the sink and the bank.",
                ),
                io.Boolean.Input(
                    "scene",
                    default=False,
                    optional=True,
                    tooltip="Go to a new place: the shot's first frame becomes the sink, and the bank keeps the cast.",
                ),
                io.Image.Input("image", optional=True, tooltip="A still that the new shot opens on. It makes a cut."),
                io.Mask.Input("transparency", optional=True, tooltip="Load Image's MASK. What it marks turns grey."),
            ],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt],
            outputs=[io.Conditioning.Output()],
        )

    @classmethod
    def validate_inputs(cls, time: str | None) -> bool | str:
        return verdict(parse_time, time)

    @classmethod
    def execute(
        cls,
        earlier: list[Any],
        prompt: list[Any],
        time: str,
        cut: bool,
        scene: bool = False,
        image: Tensor | None = None,
        transparency: Tensor | None = None,
    ) -> io.NodeOutput:
        if image is not None and len(image) != 1:
            raise RecapError(f"A shot opens on one image, not {len(image)}. Chain a Prompt At Time for each.")
        if len(prompt) != 1:
            raise RecapError("'prompt' takes one prompt. Connect the timeline so far to 'earlier'.")
        seconds = parse_time(time)
        (given,) = host_prompts(prompt, typed_text(cls.hidden, "prompt"))
        still = None if image is None else next(iter(HostFrames.of(image, transparency)))
        label = f"The prompt for {clock(seconds)}"
        added = replace(given, seconds=seconds, cut=cut, scene=scene, image=still, label=label)
        return io.NodeOutput(host_conditioning([*host_prompts(earlier, typed_text(cls.hidden, "earlier")), added]))


class Seeds(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapSeeds",
            display_name="Several Seeds",
            category=DIRECTING,
            description="Connect it to the sampler's seed to get a video for each seed from one queue.",
            search_aliases=["recap", "batch", "takes", "variations"],
            inputs=[io.String.Input("seeds", default="1-4", tooltip="Numbers and ranges: 1, 5, 10-12.")],
            outputs=[io.Int.Output(display_name="seed", is_output_list=True)],
        )

    @classmethod
    def validate_inputs(cls, seeds: str | None) -> bool | str:
        return verdict(parse_seeds, seeds)

    @classmethod
    def execute(cls, seeds: str) -> io.NodeOutput:
        return io.NodeOutput(parse_seeds(seeds))


NODES = [Timeline, PromptAt, Seeds]
