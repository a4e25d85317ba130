"""The two halves of RECAP, as MODEL-to-MODEL patches. Bypass both for the baseline."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..recap_core.dino import DINO_REPO
from ..recap_core.memory.policy import MAX_BANK_FRAMES, MAX_STRENGTH, MIN_STRENGTH
from ..recap_core.novelty.admission import ADMISSIONS, Supplies, open_admission
from ..recap_core.novelty.scorer import NoveltySettings
from .host.dino import dino_sources, open_dino
from .host.flow import flow_inputs, open_flow
from .host.helpers import Helpers
from .host.settings import settings_of, with_settings
from .sockets import CATEGORY


class SinkReinforce(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapSinkReinforce",
            display_name="Recap Sink Reinforce",
            category=CATEGORY,
            description="Holds the scene steady by making the video's first frame count for more in attention.",
            search_aliases=["attention sink", "drift"],
            inputs=[
                io.Model.Input("model", tooltip="A causal Wan model."),
                io.Float.Input(
                    "strength",
                    default=5.0,
                    min=MIN_STRENGTH,
                    max=MAX_STRENGTH,
                    step=0.01,
                    tooltip="How many times the first frame counts (lambda). The paper uses 5; "
                    "above 8, motion suffers. At 1 the frame is kept but not reinforced.",
                ),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, model: Any, strength: float) -> io.NodeOutput:
        memory = replace(settings_of(model).memory, sink_strength=strength)
        return io.NodeOutput(with_settings(model, memory=memory))


class NoveltyBank(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapNoveltyBank",
            display_name="Novelty Bank",
            category=CATEGORY,
            description="Remembers the patches where something new appeared, so that it can come back the same.",
            search_aliases=["recap", "long-term memory", "identity"],
            inputs=[
                io.Model.Input("model", tooltip="A causal Wan model."),
                io.Float.Input(
                    "bank_frames",
                    default=1.0,
                    min=0.0,
                    max=MAX_BANK_FRAMES,
                    step=0.05,
                    tooltip="The bank's size in frames' worth of patches (1 is 1,560 at 832x480). "
                    "In the paper, 0.25 to 4 score alike and 8 is worse.",
                ),
                *flow_inputs(),
                io.Boolean.Input(
                    "entry_boost",
                    default=False,
                    advanced=True,
                    tooltip="Favour a subject that crosses the picture's border. This goes beyond the paper.",
                ),
                io.Boolean.Input(
                    "every_picture",
                    default=False,
                    advanced=True,
                    tooltip="Follow all four pictures of each latent frame, at four times the flow's cost.",
                ),
                io.Combo.Input(
                    "admission",
                    options=list(ADMISSIONS),
                    optional=True,
                    tooltip="What enters the bank. flow is RECAP's rule. The others are for comparison: "
                    "random patches of the past, the most recent ones, or a diverse set by DINOv2.",
                ),
                io.Combo.Input(
                    "dino_model",
                    options=list(dino_sources()),
                    optional=True,
                    advanced=True,
                    tooltip="For dino. The default's 88 MB are fetched once. Folders in models/dinov2 are listed too.",
                ),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        bank_frames: float,
        entry_boost: bool,
        every_picture: bool,
        admission: str = "flow",
        dino_model: str = DINO_REPO,
        **flow_choice: Any,
    ) -> io.NodeOutput:
        memory = replace(settings_of(model).memory, bank_frames=bank_frames)
        if not bank_frames:
            return io.NodeOutput(with_settings(model, memory=memory, scorer=None, scorer_models=()))
        helpers = Helpers()
        supplies = Supplies(
            flow=lambda: helpers.adopt(open_flow(**flow_choice)),
            dino=lambda: helpers.adopt(open_dino(dino_model)),
            settings=NoveltySettings(entry_boost, every_picture),
        )
        scorer = open_admission(admission, supplies)
        return io.NodeOutput(with_settings(model, memory=memory, scorer=scorer, scorer_models=tuple(helpers)))


NODES = [SinkReinforce, NoveltyBank]
