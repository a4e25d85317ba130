"""Curves as images. Pillow draws them, because ComfyUI has no plotting library."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .figures import CURVES, Curve
from .measure import Evaluation

# Okabe and Ito's colours, which colour-blind readers can tell apart, then two more
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c6d31", "#999999")
WIDTH, HEIGHT = 720, 400
LEFT, TOP, RIGHT, BOTTOM = 76, 56, 30, 48
INK, FAINT, RULE = "#1c2128", "#59636e", "#e3e6ea"
SMOOTHING = 2  # drawn this many times larger, since Pillow's lines have hard edges
MOST_POINTS = 150
LEAST_SPAN = {"identity": 0.1, "bank": 1.0, "brightness": 10.0, "saturation": 5.0}  # or noise would look like drift


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def plots(curves: Sequence[Mapping[str, Curve]]) -> dict[str, Image.Image]:
    """By title, a plot of each curve that any of the videos has. A video has one colour throughout."""
    drawn = {}
    for key, title in CURVES.items():
        if lines := [(colour(number), _thin(own[key])) for number, own in enumerate(curves) if key in own]:
            drawn[title] = _plot(title, lines, LEAST_SPAN.get(key, 1.0))
    return drawn


def sheet(evaluations: Sequence[Evaluation]) -> Image.Image:
    """Each video's stills under its name and colour, then every plot."""
    drawn = list(plots([evaluation.findings.curves for evaluation in evaluations]).values())
    margin, caption = 24, 48
    strips = [ImageOps.contain(e.strip, (2 * (WIDTH - margin), HEIGHT // 2)) for e in evaluations]
    height = sum(caption + strip.height for strip in strips) + margin + HEIGHT * math.ceil(len(drawn) / 2)
    page, top = Image.new("RGB", (2 * WIDTH, height), "white"), 0
    draw = ImageDraw.Draw(page)
    for number, (evaluation, strip) in enumerate(zip(evaluations, strips, strict=True)):
        draw.rectangle((margin, top + 25, margin + 30, top + 31), colour(number))
        draw.text((margin + 42, top + 28), evaluation.name, INK, ImageFont.load_default(24), anchor="lm")
        page.paste(strip, (margin, top + caption))
        top += caption + strip.height
    for place, plot in enumerate(drawn):
        page.paste(plot, (WIDTH * (place % 2), top + margin + HEIGHT * (place // 2)))
    return page


def ticks(low: float, high: float) -> np.ndarray:
    """About five round numbers that enclose `low..high`."""
    rough = (high - low) / 6
    step = next(step for factor in (1, 2, 5, 10) if (step := factor * 10 ** math.floor(math.log10(rough))) >= rough)
    return step * np.arange(math.floor(low / step + 1e-4), math.ceil(high / step - 1e-4) + 1)


def _thin(curve: Curve) -> Curve:
    return np.array([part.mean(0) for part in np.array_split(curve, min(len(curve), MOST_POINTS))])


def _plot(title: str, lines: Sequence[tuple[str, Curve]], least_span: float) -> Image.Image:
    points = np.concatenate([curve for _, curve in lines])
    high = max(points[:, 1].max(), least_span)
    xs, ys = ticks(0, max(1, points[:, 0].max())), ticks(min(points[:, 1].min(), high - least_span), high)
    image = Image.new("RGB", (SMOOTHING * WIDTH, SMOOTHING * HEIGHT), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(SMOOTHING * 19)

    def at(x: float, y: float, right: int = 0, down: int = 0) -> tuple[float, float]:
        across = np.interp(x, xs[[0, -1]], (LEFT, WIDTH - RIGHT)) + right
        below = np.interp(y, ys[[0, -1]], (HEIGHT - BOTTOM, TOP)) + down
        return SMOOTHING * float(across), SMOOTHING * float(below)

    draw.text(at(xs[0], ys[-1], down=-18), title, INK, ImageFont.load_default(SMOOTHING * 23), anchor="ls")
    for y in ys:
        draw.line([at(xs[0], y), at(xs[-1], y)], RULE, SMOOTHING)
        draw.text(at(xs[0], y, right=-10), f"{y:g}", FAINT, font, anchor="rm")
    for x in xs:
        draw.text(at(x, ys[0], down=12), f"{x:g} s", FAINT, font, anchor="mt")
    for ink, curve in lines:
        draw.line([at(x, y) for x, y in curve], ink, 3 * SMOOTHING, joint="curve")
        draw.ellipse([at(curve[-1, 0], curve[-1, 1], shift, shift) for shift in (-4, 4)], ink)
    return image.reduce(SMOOTHING)
