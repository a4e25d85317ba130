"""Talking to the user while a node works: the progress bar, the live preview, the cancel button and notices."""

import logging
import time
from typing import Any

import comfy.model_management
import comfy.utils
import numpy as np
from PIL import Image
from server import PromptServer

from .errors import from_comfyui

log = logging.getLogger(__name__)

PREVIEW_SIDE = 512


def check_cancelled(*_: Any, **__: Any) -> None:
    """Raise if cancel was pressed. It ignores its arguments, so that it fits any hook."""
    comfy.model_management.throw_exception_if_processing_interrupted()


def tell(message: str, title: str = "The finished part is safe") -> None:
    """Say something in the log, and in the browser until the next run. It replaces a notice with the same title."""
    log.warning("%s", message)
    server = PromptServer.instance
    server.send_sync("recap.notice", {"title": title, "message": from_comfyui(message)}, server.client_id)


class Progress:
    """Every update also checks for cancel. Frames are shown at least `pause` seconds apart."""

    def __init__(self, total: int, pause: float = 0) -> None:
        self._bar, self._pause, self._next_preview = comfy.utils.ProgressBar(total), pause, 0.0

    def reach(self, done: int, frame: np.ndarray | None = None) -> None:
        check_cancelled()
        preview = None
        if frame is not None and time.monotonic() >= self._next_preview:
            preview, self._next_preview = (
                ("JPEG", Image.fromarray(frame), PREVIEW_SIDE),
                time.monotonic() + self._pause,
            )
        self._bar.update_absolute(done, preview=preview)

    def step(self, *_: Any) -> None:
        self.reach(self._bar.current + 1)

    def show(self, frame: np.ndarray) -> None:
        self.reach(self._bar.current, frame)
