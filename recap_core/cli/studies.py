"""The paper's studies: named settings, as flags of `recap generate`. The first is the one to beat."""

from dataclasses import dataclass

from ..novelty.admission import ADMISSIONS
from ..sweep import paper
from ..sweep.paper import Published

NEITHER = "--sink-strength 1 --bank-frames 0"
PAIR = {"baseline": NEITHER, "RECAP": ""}
SINK_AND_BANK = {"baseline": NEITHER, "sink": "--bank-frames 0", "bank": "--sink-strength 1", "sink and bank": ""}
# Self-Forcing has no sink of its own, so there the arms of an ablation would differ in having one at all.
ABLATED, COMPARED = "infinite-forcing", "self-forcing"


@dataclass(frozen=True)
class Study:
    backbone: str  # unless the sweep or a setting names another
    settings: dict[str, str]
    published: Published | None = None


def _on_backbones(*backbones: str) -> Study:
    arms = (("", NEITHER), (" + RECAP", ""))
    settings = {name + arm: f"--backbone {name} {flags}" for name in backbones for arm, flags in arms}
    return Study(backbones[0], settings, paper.BACKBONES)


DEFAULT = "sink-and-bank"
STUDIES = {
    "backbones": _on_backbones(COMPARED, ABLATED, "longlive", "helios"),
    "memories": Study(
        COMPARED,
        PAIR | {rival: f"--memory {rival}" for rival in ("deep-forcing", "memrope", "rolling-sink")},
        paper.MEMORIES,
    ),
    "sink-and-bank": Study(ABLATED, SINK_AND_BANK, paper.SINK_AND_BANK),
    "lambda": Study(
        ABLATED, {f"lambda {value}": f"--sink-strength {value}" for value in (1, 3, 5, 8, 10, 12)}, paper.LAMBDA
    ),
    "bank-size": Study(
        ABLATED, {f"bank {size}": f"--bank-frames {size}" for size in (0, 0.25, 0.5, 1, 2, 4, 8)}, paper.BANK_SIZE
    ),
    "admission": Study(
        ABLATED, {"no bank": "--bank-frames 0"} | {rule: f"--admission {rule}" for rule in ADMISSIONS}, paper.ADMISSION
    ),
    "reappearance": Study(ABLATED, {name: f"{flags} --seconds 24" for name, flags in SINK_AND_BANK.items()}),
    "length": Study(
        COMPARED,
        {
            f"{name}, {length} s": f"{flags} --seconds {length}"
            for length in (5, 15, 30, 60)
            for name, flags in PAIR.items()
        },
    ),
    "five-minutes": Study(
        COMPARED, {name: f"{flags} --seconds 300" for name, flags in PAIR.items()}, paper.FIVE_MINUTES
    ),
}


def study_on(name: str, backbone: str | None) -> Study:
    """The study, on the backbone that the user has chosen or else on its own."""
    if backbone is None:
        return STUDIES[name]
    if name == "backbones":
        return _on_backbones(backbone)
    return Study(backbone, STUDIES[name].settings, STUDIES[name].published)
