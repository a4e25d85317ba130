"""Whether the video goes on showing the same thing: cosines between DINOv2 class features."""

import numpy as np
import torch

from ..dino import DINO_PATCH, Dino
from .figures import SAMPLE_SECONDS, Findings, Missing, Value, sample_step
from .focus import Cutter, Window

KEYS = ("identity", "identity_end", "identity_early_late", "reappearance")
MOST_PATCHES = 256  # as in the 224 x 224 images that DINOv2 was trained on
LEAST_PATCHES = 49  # as in its small crops
EARLY, LATE_SECONDS = (2.0, 8.0), 10.0


class IdentityMeter:
    def __init__(self, dino: Dino, fps: float, cut: Cutter, windows: tuple[Window, Window] | None) -> None:
        self._dino, self._fps, self._cut, self._windows = dino, fps, cut, windows
        self._features: list[bytes] = []  # plain copies: a view would keep all of a frame's patch features alive

    def add(self, number: int, frame: np.ndarray) -> None:
        if number % sample_step(self._fps) == 0:
            cut = self._cut(frame)
            aspect = cut.shape[0] / cut.shape[1]
            patches = np.clip(frame[..., 0].size / DINO_PATCH**2, LEAST_PATCHES, MOST_PATCHES)
            rows, cols = (max(1, round((patches * ratio) ** 0.5)) for ratio in (aspect, 1 / aspect))
            whole, _ = self._dino(torch.from_numpy(cut)[None], rows, cols)
            self._features.append(whole.cpu().numpy().tobytes())

    def finish(self, seconds: float) -> Findings:
        features = np.stack([np.frombuffer(feature, np.float32) for feature in self._features]).astype(float)
        times = np.arange(len(features)) * sample_step(self._fps) / self._fps
        if len(times) < 2:
            return Findings.lacking(Missing("The video is too short: it takes two frames 0.5 s apart."), *KEYS)

        def between(*windows: Window) -> Value:
            """The mean cosine over every pair of a frame from one window and a frame from the other."""
            means = []
            for start, end in windows:
                if end > seconds + SAMPLE_SECONDS:
                    return Missing(f"The video ends at {seconds:.1f} s, before the window {start:g}-{end:g} s does.")
                inside = (start <= times) & (times < end)
                if not inside.any():
                    return Missing(f"No frame was sampled in {start:g}-{end:g} s: there is one every 0.5 s.")
                means.append(features[inside].mean(0))
            return float(means[0] @ means[1])

        likeness = features @ features[0]
        least = EARLY[1] + LATE_SECONDS
        figures: dict[str, Value] = {
            "identity": float(likeness[1:].mean()),
            "identity_end": float(likeness[1:][-2:].mean()),
            "identity_early_late": between(EARLY, (seconds - LATE_SECONDS, seconds))
            if seconds >= least
            else Missing(f"The video is shorter than {least:g} s."),
            "reappearance": between(*self._windows) if self._windows else Missing("No windows were given."),
        }
        return Findings(figures, {"identity": np.c_[times, likeness]})
