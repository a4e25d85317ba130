"""How much moves, and whether it is the camera or something before it."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch

from ..errors import opencv
from ..novelty.flow import Flow
from .figures import SAMPLE_SECONDS, Findings, Missing, sample_step

KEYS = ("camera_motion", "object_motion", "moving_share")
FLOW_SIDE = 256  # larger frames are shrunk to this shorter side
UNIT_SIDE = 480  # motion is given in pixels of a frame with this shorter side
FIT_POINTS = 32  # along the shorter side
FIT_TOLERANCE = 1 / 256  # of the shorter side

# VBench's rule for a moving clip
CLIP_SECONDS, CLIP_RATE = 2, 8
FASTEST_SHARE, MOVING_STEP, MOVING_PAIRS = 0.05, 6 / 256, 1 / 4


def split_motion(flow: np.ndarray) -> tuple[float, float]:
    """From `[h, w, 2]`: the mean length of what a RANSAC homography explains, and of the rest.

    Points that the camera moves out of view are left out, since no flow can follow them.
    """
    cv2 = opencv()
    height, width = flow.shape[:2]
    stride = max(1, min(height, width) // FIT_POINTS)
    ys, xs = np.mgrid[stride // 2 : height : stride, stride // 2 : width : stride].reshape(2, -1)
    start = np.c_[xs, ys].astype(float)
    end = start + flow[ys, xs]
    homography, _ = cv2.findHomography(start, end, cv2.RANSAC, FIT_TOLERANCE * min(height, width))
    carried = start if homography is None else cv2.perspectiveTransform(start[None], homography)[0]
    seen = ((carried > -1) & (carried < (width, height))).all(1)
    if not seen.any():
        carried, seen = start, ~seen
    camera, rest = (np.linalg.norm(part[seen], axis=1).mean() for part in (carried - start, end - carried))
    return float(camera), float(rest)


def pair_moves(flow: np.ndarray) -> bool:
    lengths = np.hypot(flow[..., 0], flow[..., 1]).ravel()
    fastest = max(1, int(FASTEST_SHARE * lengths.size))
    return bool(np.partition(lengths, -fastest)[-fastest:].mean() > MOVING_STEP * min(flow.shape[:2]))


class MotionMeter:
    def __init__(self, flow: Flow, device: torch.device, fps: float, width: int, height: int) -> None:
        self._cv2 = opencv()
        self._flow, self._device, self._fps, self._step = flow, device, fps, sample_step(fps)
        scale = min(1, FLOW_SIDE / min(width, height))
        self._size = round(scale * width), round(scale * height)
        self._clip_length = max(2, round(CLIP_SECONDS * fps))
        self._recent: deque[np.ndarray] = deque(maxlen=self._clip_length)
        self._unjudged = 0
        self._motion: list[tuple[float, float, float]] = []
        self._moving: list[bool] = []

    def add(self, number: int, frame: np.ndarray) -> None:
        self._recent.append(self._cv2.resize(frame, self._size, interpolation=self._cv2.INTER_AREA))
        if number and number % self._step == 0:
            (flow,) = self._flows([self._recent[-1 - self._step], self._recent[-1]])
            self._motion.append((number / self._fps, *split_motion(flow)))
        self._unjudged += 1
        if self._unjudged == self._clip_length:
            self._judge_clip()

    def finish(self, seconds: float) -> Findings:
        found = Findings.lacking(Missing("The video is shorter than one clip of 2 s."), *KEYS)
        if self._moving and self._unjudged:
            self._judge_clip()  # as in VBench, a tail is one more whole clip that overlaps the one before
        if self._moving:
            found.figures["moving_share"] = float(np.mean(self._moving))
        if not self._motion:
            return found | Findings.lacking(Missing("The video is no longer than 0.5 s."), *KEYS[:2])
        times, *parts = np.array(self._motion).T
        unit = UNIT_SIDE / min(self._size) * SAMPLE_SECONDS * self._fps / self._step
        for key, part in zip(KEYS[:2], parts, strict=True):
            found.figures[key], found.curves[key] = float(unit * part.mean()), np.c_[times, unit * part]
        return found

    def _judge_clip(self) -> None:
        """Pairs are measured a few at a time, and only until the verdict is certain."""
        frames = list(self._recent)[:: max(1, round(self._fps / CLIP_RATE))]
        lacking = max(1, round(MOVING_PAIRS * len(frames)))
        while 0 < lacking < len(frames):
            batch, frames = frames[: lacking + 1], frames[lacking:]
            lacking -= sum(pair_moves(flow) for flow in self._flows(batch))
        self._moving.append(lacking == 0)
        self._unjudged = 0

    @torch.no_grad()
    def _flows(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """`[n - 1, h, w, 2]`, from each frame to the next."""
        batch = torch.from_numpy(np.stack(frames)).to(self._device).movedim(-1, 1) / 255
        return self._flow(batch[:-1], batch[1:]).movedim(1, -1).float().cpu().numpy()
