"""Which figures there are, and one video's values for them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

FORMAT, VERSION = "evaluation", 1
SAMPLE_SECONDS = 0.5  # between the frames that curves are drawn from


@dataclass(frozen=True)
class Figure:
    label: str
    meaning: str
    style: str = ".3f"
    better: int = 0  # 1: higher is better; -1: lower is; 0: that depends on the scene
    approximates: str | None = None  # the VBench dimension that it stands in for, without VBench's own model

    @property
    def title(self) -> str:
        return f"{self.label} (approx.)" if self.approximates else self.label


SUBJECT = "Subject Consistency"
FIGURES = {
    "identity": Figure("Identity, mean", "DINOv2 likeness to the first frame.", better=1, approximates=SUBJECT),
    "identity_end": Figure("Identity, end", "The same, over the last second.", better=1, approximates=SUBJECT),
    "identity_early_late": Figure(
        "Identity, early to late", "Likeness between 2-8 s and the last 10 s.", better=1, approximates=SUBJECT
    ),
    "reappearance": Figure("Reappearance", "Likeness between two chosen windows.", better=1, approximates=SUBJECT),
    "camera_motion": Figure("Camera motion", "Flow that one homography explains, in pixels per 0.5 s at 480p.", ".2f"),
    "object_motion": Figure("Object motion", "The flow that is left, in the same unit.", ".2f"),
    "moving_share": Figure("Moving clips", "The share of 2 s clips that move.", ".1%", 1, "Dynamic Degree"),
    "flicker": Figure(
        "Flicker",
        "Mean change between neighbouring frames, of 255 levels. Motion raises it too.",
        ".2f",
        -1,
        "Temporal Flickering",
    ),
    "brightness_drift": Figure("Brightness drift", "The last 2 s less the first 2 s, of 255 levels.", "+.1f"),
    "saturation_drift": Figure("Saturation drift", "The same for mean chroma.", "+.1f"),
    "colour_drift": Figure("Colour drift", "How far the mean colour (Cb, Cr) moved between them.", ".1f", -1),
    "bank_overlap": Figure("Bank overlap", "The share of the K best-scored patches that the bank holds.", ".1%"),
    "bank_age": Figure("Bank age, median", "Seconds since an entry was made, at the end.", ".1f"),
    "bank_oldest": Figure("Bank age, oldest", "The same for the oldest entry.", ".1f"),
}
CURVES = {
    "identity": "Likeness to the first frame",
    "camera_motion": "Camera motion, pixels per 0.5 s",
    "object_motion": "Object motion, pixels per 0.5 s",
    "flicker": "Flicker, levels",
    "brightness": "Brightness, levels",
    "saturation": "Saturation, levels",
    "bank": "Share of the final bank made by then",
}


@dataclass(frozen=True)
class Missing:
    """Takes the place of a figure, or of a model that figures need."""

    reason: str


Value = float | Missing
Curve = np.ndarray  # [points, 2]: seconds and value


@dataclass
class Findings:
    figures: dict[str, Value] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)

    @classmethod
    def lacking(cls, missing: Missing, *keys: str) -> "Findings":
        return cls(dict.fromkeys(keys, missing))

    def __or__(self, other: "Findings") -> "Findings":
        return Findings(self.figures | other.figures, self.curves | other.curves)

    def to_json(self) -> dict[str, Any]:
        figures = {
            key: ({"value": None, "reason": value.reason} if isinstance(value, Missing) else {"value": value})
            | {"approximates": FIGURES[key].approximates}
            for key, value in self.figures.items()
        }
        curves = {
            key: dict(zip(("seconds", "values"), curve.round(5).T.tolist(), strict=True))
            for key, curve in self.curves.items()
        }
        return {"figures": figures, "curves": curves}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Findings":
        """Raises on whatever `to_json` could not have written."""
        figures: dict[str, Value] = {
            key: Missing(str(entry["reason"])) if entry["value"] is None else float(entry["value"])
            for key, entry in stored["figures"].items()
        }
        curves = {key: np.array([c["seconds"], c["values"]], float).T for key, c in stored["curves"].items()}
        numbers = [value for value in figures.values() if not isinstance(value, Missing)]
        if not np.isfinite(
            np.concatenate([numbers, *(curve[:, i] for curve in curves.values() for i in (0, 1))])
        ).all():
            raise ValueError("a figure or a curve is not a number")
        return cls(figures, curves)


def sample_step(fps: float) -> int:
    """Frames from one sample to the next."""
    return max(1, round(SAMPLE_SECONDS * fps))


def show(key: str, value: Value) -> str:
    return "n/a" if isinstance(value, Missing) else format(value, FIGURES[key].style)
