"""A strip of evenly spaced stills from a stream whose length is not known beforehand."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

STILLS = 6
STILL_SIZE = (240, 160)  # at most
KEPT = 8 * STILLS
GAP = 4


class Stills:
    def __init__(self, fps: float) -> None:
        self._fps, self._step = fps, 1
        self._kept: dict[int, Image.Image] = {}

    def add(self, number: int, frame: np.ndarray) -> None:
        self._last = number, frame
        if number % self._step == 0:
            self._kept[number] = _shrink(frame)
        if len(self._kept) > KEPT:
            self._step *= 2
            self._kept = {number: still for number, still in self._kept.items() if number % self._step == 0}

    def strip(self) -> Image.Image:
        """From the first frame to the last, each marked with its time."""
        last, frame = self._last
        kept = self._kept | {last: _shrink(frame)}
        width, height = kept[0].size
        strip = Image.new("RGB", (STILLS * (width + GAP) - GAP, height), "white")
        draw, font = ImageDraw.Draw(strip), ImageFont.load_default(14)
        for place, wanted in enumerate(np.linspace(0, last, STILLS)):
            number, left = min(kept, key=lambda number: abs(number - wanted)), place * (width + GAP)
            strip.paste(kept[number], (left, 0))
            draw.text((left + 5, 3), f"{number / self._fps:.1f} s", "white", font, stroke_width=2, stroke_fill="black")
        return strip


def _shrink(frame: np.ndarray) -> Image.Image:
    height, width = frame.shape[:2]
    stride = max(1, min(width // STILL_SIZE[0], height // STILL_SIZE[1]) // 2)
    return ImageOps.contain(Image.fromarray(frame[::stride, ::stride]), STILL_SIZE, Image.Resampling.BILINEAR)
