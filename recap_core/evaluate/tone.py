"""Flicker, and the drift of brightness and colour. No model is needed."""

import numpy as np

from .figures import Findings, Missing, sample_step

DRIFTS = ("brightness_drift", "saturation_drift", "colour_drift")
YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32)
END_SECONDS = 2  # drift compares this much of the start and of the end


class ToneMeter:
    def __init__(self, fps: float) -> None:
        self._fps, self._step = fps, sample_step(fps)
        self._previous: np.ndarray | None = None
        self._changes: list[float] = []
        self._tones: list[tuple[float, ...]] = []  # means of luma, chroma, Cb and Cr

    def add(self, number: int, frame: np.ndarray) -> None:
        if self._previous is not None:
            change = np.maximum(frame, self._previous) - np.minimum(frame, self._previous)
            self._changes.append(float(change.reshape(len(change), -1).sum(1, np.uint32).sum() / change.size))
        self._previous = frame
        if number % self._step == 0:
            luma, blue, red = YCBCR @ frame.reshape(-1, 3).T
            chroma = np.sqrt(blue**2 + red**2)
            self._tones.append(tuple(float(plane.mean()) for plane in (luma, chroma, blue, red)))

    def finish(self, seconds: float) -> Findings:
        tones = np.array(self._tones)
        times = np.arange(len(tones)) * self._step / self._fps
        found = Findings({"flicker": Missing("The video has only one frame.")})
        found.curves = {"brightness": np.c_[times, tones[:, 0]], "saturation": np.c_[times, tones[:, 1]]}
        if self._changes:
            starts = np.arange(0, len(self._changes), self._step)
            found.figures["flicker"] = float(np.mean(self._changes))
            means = [np.mean(self._changes[start : start + self._step]) for start in starts]
            found.curves["flicker"] = np.c_[starts / self._fps, means]
        if seconds < 2 * END_SECONDS:
            return found | Findings.lacking(Missing(f"The video is shorter than {2 * END_SECONDS} s."), *DRIFTS)
        count = int((times < END_SECONDS).sum())
        brightness, saturation, *colour = (tones[-count:].mean(0) - tones[:count].mean(0)).tolist()
        return found | Findings(dict(zip(DRIFTS, (brightness, saturation, float(np.hypot(*colour))), strict=True)))
