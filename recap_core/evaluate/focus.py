"""Where and when to look for the subject."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import RecapError
from ..timeline import parse_time
from ..video.stills import read_image

GREY = (124, 116, 104)  # ImageNet's mean, which DINOv2 sees as zero

Window = tuple[float, float]  # seconds; the end is not included
Box = tuple[int, int, int, int]  # left, top, width and height, in pixels


@dataclass(frozen=True)
class Focus:
    box: Box | None = None
    mask: Image.Image | None = None  # of any size; white marks the subject
    windows: tuple[Window, Window] | None = None  # before the subject leaves, and after it returns


class Cutter:
    """Cuts the box or the mask out of frames of one size."""

    def __init__(self, focus: Focus, width: int, height: int) -> None:
        left, top, across, down = focus.box or (0, 0, width, height)
        if left + across > width or top + down > height:
            raise RecapError(f"The box {left},{top},{across},{down} reaches outside a frame of {width}x{height}.")
        inside = np.zeros((height, width), bool)
        inside[top : top + down, left : left + across] = True
        if focus.mask is not None:
            inside &= np.asarray(focus.mask.convert("L").resize((width, height))) >= 128
        if not inside.any():
            raise RecapError(f"The mask marks nothing{' in the box' if focus.box else ''}. Paint the subject white.")
        rows, cols = np.flatnonzero(inside.any(1)), np.flatnonzero(inside.any(0))
        self._bounds = np.s_[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
        self._outside = ~inside[self._bounds]

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        cut = frame[self._bounds].copy()
        cut[self._outside] = GREY
        return cut


def parse_box(text: str) -> Box:
    try:
        left, top, width, height = (int(part) for part in text.replace(",", " ").split())
        if min(left, top, width - 1, height - 1) >= 0:
            return left, top, width, height
    except ValueError:
        pass
    raise RecapError(f"A box is left,top,width,height in pixels, such as 200,40,320,400, not {text!r}.")


def parse_windows(text: str) -> tuple[Window, Window]:
    try:
        (a, b), (c, d) = ([parse_time(time) for time in window.split("-")] for window in text.split(","))
        if a < b and c < d:
            return (a, b), (c, d)
    except (ValueError, RecapError):
        pass
    raise RecapError(f"Reappearance takes two windows, such as 3-9,16.5-24 or 0:03-0:09,1:10-1:20, not {text!r}.")


def read_mask(path: Path) -> Image.Image:
    """Transparent parts count as black."""
    image = Image.fromarray(read_image(path))
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("L")
