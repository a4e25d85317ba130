"""The demo's video and contact sheet: a story without RECAP, the same with it, and what the bank holds."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..geometry import FPS, FRAMES_PER_LATENT, latent_frame_of
from ..visual.painter import BankPainter
from .story import Story, Take

PANEL, GAP, LINE = 256, 8, 32  # pixels
PAPER, INK, DIM = (24, 24, 24), (240, 240, 240), (110, 110, 110)
ROWS = ("Without RECAP", "With RECAP", "The bank's patches")
SHOTS = ("An empty scene", "A ball appears", "It is gone", "A ball returns")
NOTICE = "A miniature test model. It shows the mechanism, not the real model's video quality."
VIDEO_SIZE = (GAP + len(ROWS) * (PANEL + GAP), PANEL + 3 * LINE + GAP)
FONT = ImageFont.load_default(18)


def video_frames(story: Story, plain: Take, recap: Take) -> Iterator[np.ndarray]:
    """The three side by side, over a timeline of the shots."""
    page = Image.new("RGB", VIDEO_SIZE, PAPER)
    for column, title in enumerate(ROWS):
        _label(page, title, column, 0)
    _notice(page)
    per_latent_frame, top = (page.width - 2 * GAP) / story.shots[-1].stop, LINE + PANEL + GAP
    for number, panels in enumerate(_panels(plain, recap)):
        canvas, latent_frame = page.copy(), latent_frame_of(number)
        for column, panel in enumerate(panels):
            canvas.paste(panel, (_left(column), LINE))
        draw = ImageDraw.Draw(canvas)
        for shot, caption in zip(story.shots, SHOTS, strict=True):
            now = shot.start <= latent_frame < shot.stop
            left, right = GAP + shot.start * per_latent_frame, GAP + shot.stop * per_latent_frame - 3
            draw.rectangle((left, top, right, top + 5), INK if now else DIM)
            if now:
                draw.text((page.width / 2, top + 24), f"{caption} ({number / FPS:.1f} s)", INK, FONT, "mm")
        yield np.asarray(canvas)


def contact_sheet(story: Story, plain: Take, recap: Take) -> Image.Image:
    """A frame from the middle of each shot, with the bank as it was at the end of the gap."""
    middles = [FRAMES_PER_LATENT * ((shot.start + shot.stop) // 2) for shot in story.shots]
    before_return = FRAMES_PER_LATENT * (story.shots[-1].start - 1)
    wanted = {n: panels for n, panels in enumerate(_panels(plain, recap)) if n in (*middles, before_return)}
    page = Image.new("RGB", (_left(len(SHOTS) + 1), 2 * (PANEL + LINE) + LINE), PAPER)
    for row, title in enumerate(ROWS[:2]):
        top = row * (LINE + PANEL)
        for column, (number, caption) in enumerate(zip(middles, SHOTS, strict=True)):
            _label(page, f"{caption} ({number / FPS:.0f} s)" if column else title, column, top)
            page.paste(wanted[number][row], (_left(column), top + LINE))
    _label(page, ROWS[2], len(SHOTS), LINE + PANEL)
    page.paste(wanted[before_return][2], (_left(len(SHOTS)), 2 * LINE + PANEL))
    _label(page, "No bank", len(SHOTS), 0)
    _notice(page)
    return page


def _panels(plain: Take, recap: Take) -> Iterator[list[Image.Image]]:
    painter = BankPainter(recap.trace)
    for without, with_recap in zip(plain.frames.numpy(), recap.frames.numpy(), strict=True):
        painter.paint(with_recap)
        yield [Image.fromarray(pixels).resize((PANEL, PANEL)) for pixels in (without, with_recap, painter.mosaic())]


def _left(column: int) -> int:
    return GAP + column * (PANEL + GAP)


def _label(page: Image.Image, text: str, column: int, top: int) -> None:
    ImageDraw.Draw(page).text((_left(column) + PANEL / 2, top + LINE / 2), text, INK, FONT, "mm")


def _notice(page: Image.Image) -> None:
    ImageDraw.Draw(page).text(
        (page.width / 2, page.height - LINE / 2), NOTICE, (170, 170, 170), anchor="mm", font_size=14
    )
