"""What the RECAP-Forcing paper reports, to set beside a sweep's figures. None of it was measured here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

CREDIT, ADDRESS = "RECAP-Forcing (Xu, Ding and Tu, arXiv:2608.26671)", "https://arxiv.org/abs/2608.26671"
VBENCH_PROMPTS = "Its 128 prompts are not published, so compare the differences between settings, not the scores."

Scores = Mapping[str, float]  # by a figure's key, or by the name of a VBench score, which is then in percent


@dataclass(frozen=True)
class Published:
    """One of the paper's tables, as far as we have it."""

    conditions: str
    finding: str = ""
    scores: Mapping[str, Scores] = field(default_factory=dict)  # by the setting's name

    @property
    def text(self) -> str:
        lacking = "" if self.scores else "We do not have its figures for this table."
        return " ".join(filter(None, (f"{CREDIT} {self.conditions}", self.finding, lacking)))


def _vbench(quality: float, semantic: float, total: float, **dimensions: float) -> Scores:
    return {"total": total, "quality": quality, "semantic": semantic, **dimensions}


SELF_FORCING = _vbench(80.4, 58.0, 75.9, dynamic_degree=27.5)
WITH_RECAP = _vbench(82.9, 65.5, 79.5, dynamic_degree=58.1)
ABLATION = "ablates on infinite-forcing."

BACKBONES = Published(
    "scores 60 s videos with VBench-Long, and does not say which Helios it used.",
    VBENCH_PROMPTS,
    {
        "self-forcing": SELF_FORCING,
        "self-forcing + RECAP": WITH_RECAP,
        "helios + RECAP": _vbench(80.2, 60.5, 76.3),
    },
)
MEMORIES = Published(
    "scores 60 s videos of self-forcing at 832x480 with VBench-Long.",
    VBENCH_PROMPTS,
    {
        "baseline": SELF_FORCING,
        "RECAP": WITH_RECAP,
        "deep-forcing": _vbench(78.7, 66.1, 76.2),
        "memrope": _vbench(82.4, 63.6, 78.7),
        "rolling-sink": _vbench(81.8, 67.1, 78.9),
    },
)
FIVE_MINUTES = Published(
    "measures DINOv2 likeness to the first frame after 300 s of self-forcing at 832x480.",
    "Your prompts are others, so compare the difference between the settings, not the figures.",
    {"baseline": {"identity_end": 0.61}, "RECAP": {"identity_end": 0.81}},
)
SINK_AND_BANK = Published(
    ABLATION, "It finds that the sink steadies a video but damps motion, and the bank adds motion."
)
LAMBDA = Published(ABLATION, "It finds that motion erodes above a lambda of 8.")
BANK_SIZE = Published(ABLATION, "It finds that banks of 0.25 to 4 latent frames score alike, and one of 8 worse.")
ADMISSION = Published(ABLATION, "The rule unseen is not in it.")
