"""How each backbone was trained to be sampled. The weights do not reveal which one they are."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from .hub import HubFile

Positions = Literal["window", "absolute"]

FOUR_STEPS = (1.0, 0.9375, 5 / 6, 0.625)  # 1000, 750, 500 and 250, warped with shift 5


@dataclass(frozen=True)
class Backbone:
    """A sampling preset. Counts are latent frames; the window includes the sink and the block."""

    name: str
    checkpoint: HubFile | Path
    weights_key: str = "generator_ema"  # which copy to take from a file that holds several
    lora: HubFile | None = None
    vae: Path | None = None  # None: the Wan 2.1 VAE
    prompts: Path | None = None  # ready-made embeddings by text, for a model that knows no others
    size: tuple[int, int] = (832, 480)
    block: int = 3
    window: int = 6
    sink: int = 0
    positions: Positions = "window"
    sigmas: tuple[float, ...] = FOUR_STEPS
    first_sigmas: tuple[float, ...] = FOUR_STEPS  # for the first block that is generated
    recache: bool = False  # encode the window again when the prompt changes
    trained_to_start: bool = False  # from a given picture
    terms: str = ""  # what a user must know before downloading


SELF_FORCING = Backbone("self-forcing", HubFile("gdhe17/Self-Forcing", "checkpoints/self_forcing_dmd.pt"))
INFINITE_FORCING = replace(
    SELF_FORCING,
    name="infinite-forcing",
    checkpoint=HubFile("SOTAMak1r/Infinite-Forcing", "ema_model.pt"),
    sink=1,
)
LONGLIVE = Backbone(
    "longlive",
    HubFile("Efficient-Large-Model/LongLive-1.3B", "models/longlive_base.pt"),
    weights_key="generator",
    lora=HubFile("Efficient-Large-Model/LongLive-1.3B", "models/lora.pt"),
    window=12,
    sink=3,
    recache=True,
    terms="Its weights are reported to be for non-commercial use only (CC BY-NC-SA 4.0).",
)
CAUSAL_FORCING = Backbone(
    "causal-forcing",
    HubFile("zhuhz22/Causal-Forcing", "chunkwise/causal_forcing.pt"),
    weights_key="generator",
    window=21,
)
FRAMEWISE = Backbone(
    "causal-forcing-framewise",
    HubFile("zhuhz22/Causal-Forcing", "framewise/causal_forcing.pt"),
    block=1,
    window=21,
    trained_to_start=True,
)
TWO_STEPS = replace(
    FRAMEWISE,
    name="causal-forcing-2step",
    checkpoint=HubFile("zhuhz22/Causal-Forcing", "causal-forcing++/framewise-2step.pt"),
    sigmas=(1.0, 5 / 6),
)
ONE_STEP = replace(
    FRAMEWISE,
    name="causal-forcing-1step",
    checkpoint=HubFile("zhuhz22/Causal-Forcing", "causal-forcing++/framewise-1step.pt"),
    sigmas=(1.0,),
)

MINI_FOLDER = Path(__file__).with_name("mini")
MINI_CHECKPOINT, MINI_VAE, MINI_PROMPTS = (
    MINI_FOLDER / f"mini-{part}.safetensors" for part in ("backbone", "vae", "prompts")
)
MINI = Backbone("mini", MINI_CHECKPOINT, vae=MINI_VAE, prompts=MINI_PROMPTS, size=(128, 128), sink=1)

BACKBONES = {
    backbone.name: backbone
    for backbone in (SELF_FORCING, INFINITE_FORCING, LONGLIVE, CAUSAL_FORCING, FRAMEWISE, TWO_STEPS, ONE_STEP, MINI)
}
