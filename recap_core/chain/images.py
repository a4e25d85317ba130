"""Between videos and IMAGE batches, which are `[n, height, width, 3]` floats in 0..1."""

from collections import deque
from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ..errors import RecapError
from ..video.formats import to_bytes
from ..video.reader import VideoReader

BYTES_PER_PIXEL = 12
MEMORY_SHARE = 0.5  # of free RAM, since the next node makes at least one more batch

OnFrames = Callable[[int, np.ndarray], None]
"""Told how many frames are done, and shown the latest. It may raise to cancel."""


def check_fits(count: int, width: int, height: int, free_bytes: float) -> None:
    """Refuse an IMAGE that would leave no room to work on it."""
    each = width * height * BYTES_PER_PIXEL
    if count * each > MEMORY_SHARE * free_bytes:
        raise RecapError(
            f"{count:,} frames of {width}x{height} take {count * each / 1e9:,.1f} GB as an IMAGE, and the next node "
            f"needs as much again; {free_bytes / 1e9:,.1f} GB of RAM is free. Take at most "
            f"{int(MEMORY_SHARE * free_bytes / each):,} frames at a time. Only what leads to Append Frames to Video "
            "runs in pieces: a preview or a save on the way takes the whole range."
        )


class FrameRange:
    """`count` frames (0 for all the rest) from `start`, led by up to `overlap` earlier ones."""

    def __init__(self, video: VideoReader, start: int = 0, count: int = 0, overlap: int = 0) -> None:
        if min(start, count, overlap) < 0:
            raise RecapError("The start, the count and the overlap cannot be negative.")
        if start >= video.frame_count:
            raise RecapError(f"The video has frames 0 to {video.frame_count - 1}, so a range cannot start at {start}.")
        self.video, self.start, self.overlap, self.lead = video, start, overlap, min(overlap, start)
        self.count = min(count or video.frame_count, video.frame_count - start)
        self._frames, self._reached = video.read(start - self.lead), -self.lead
        self._held: deque[np.ndarray] = deque()

    def read(self, window: range, free_bytes: float, on_frames: OnFrames | None = None) -> Tensor:
        """Frames counted from `start`. No window may begin before the last one, so each frame is decoded once."""
        check_fits(len(window), self.video.width, self.video.height, free_bytes)
        self._held = deque(self._held, maxlen=len(window))
        for frame in islice(self._frames, window.stop - self._reached):
            self._held.append(frame)
            self._reached += 1
            if on_frames:
                on_frames(self._reached, frame)
        if self._reached < window.stop:
            raise RecapError(f"{self.video.name} is cut short: it has no frames from {self.start + self._reached} on.")
        shape = len(window), self.video.height, self.video.width, 3
        images = torch.from_numpy(np.empty(shape, np.float32))  # NumPy asks for huge pages, which fill faster
        for image, frame in zip(images, self._held, strict=True):
            image.copy_(torch.from_numpy(frame)).div_(255)
        return images

    @property
    def whole(self) -> range:
        return range(-self.lead, self.count)


def to_frames(images: Tensor) -> np.ndarray:
    """RGB bytes. Grey is spread to three channels, and alpha is dropped."""
    colours = images[..., :3].detach().expand(-1, -1, -1, 3)
    return np.stack([to_bytes(image.float().cpu().numpy()) for image in colours])
