"""The two halves of RECAP, as MODEL-to-MODEL patches. Bypass both for the baseline."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from .host.scorer import HostScorer, open_scorer
from .host.settings import settings_of, with_settings
from .sockets import CORE
from .widgets import bank_input, scorer_inputs, strength_input


class SinkReinforce(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapSinkReinforce",
            display_name="Recap Sink Reinforce",
            category=CORE,
            description="Holds the scene steady by making the video's first frame count for more in attention.",
            search_aliases=["attention sink", "drift"],
            inputs=[
                io.Model.Input("model", tooltip="A causal Wan model."),
                strength_input("strength"),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, model: Any, strength: float) -> io.NodeOutput:
        memory = replace(settings_of(model).memory, sink_strength=strength)
        return io.NodeOutput(with_settings(model, memory=memory, wants_sink=True))


class NoveltyBank(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapNoveltyBank",
            display_name="Novelty Bank",
            category=CORE,
            description="Remembers the patches where something new appeared, so that it can come back the same.",
            search_aliases=["recap", "long-term memory", "identity"],
            inputs=[
                io.Model.Input("model", tooltip="A causal Wan model."),
                bank_input(),
                *scorer_inputs(),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, model: Any, bank_frames: float, **scorer_choice: Any) -> io.NodeOutput:
        memory = replace(settings_of(model).memory, bank_frames=bank_frames)
        scorer = open_scorer(**scorer_choice) if bank_frames else HostScorer()
        return io.NodeOutput(with_settings(model, memory=memory, scorer=scorer))


NODES = [SinkReinforce, NoveltyBank]
