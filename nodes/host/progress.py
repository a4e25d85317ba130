"""Talking to the user while a node works: the progress bar, the cancel button and notices."""

import logging
from typing import Any

import comfy.model_management
import comfy.utils
from server import PromptServer

from .errors import from_comfyui

log = logging.getLogger(__name__)


def check_cancelled(*_: Any, **__: Any) -> None:
    """Raise if cancel was pressed. It ignores its arguments, so that it fits any hook."""
    comfy.model_management.throw_exception_if_processing_interrupted()


def tell(message: str, title: str = "The finished part is safe") -> None:
    """Say something in the log, and in the browser until the next run. It replaces a notice with the same title."""
    log.warning("%s", message)
    server = PromptServer.instance
    server.send_sync("recap.notice", {"title": title, "message": from_comfyui(message)}, server.client_id)


class Progress:
    """Every update also checks for cancel. It sends no stills: newer editors keep the last in place of the result."""

    def __init__(self, total: int) -> None:
        self._bar = comfy.utils.ProgressBar(total)

    def reach(self, done: int) -> None:
        check_cancelled()
        self._bar.update_absolute(done)

    def step(self, *_: Any) -> None:
        self.reach(self._bar.current + 1)
