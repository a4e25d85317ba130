"""Checking widgets when a graph is queued, so that a typo is named before any model loads or any video is made."""

from collections.abc import Callable
from typing import Any

from ...recap_core.errors import RecapError
from .errors import from_comfyui


def verdict(check: Callable[..., object], *values: Any) -> bool | str:
    """What `validate_inputs` returns. A value that comes by a link is None here, and is checked when its node runs."""
    try:
        if None not in values:
            check(*values)
    except RecapError as error:
        return from_comfyui(error)
    return True


def blame(**verdicts: bool | str) -> bool | str:
    """The first failure among several inputs' verdicts, under that input's name. The editor then marks it alone."""
    return next((f"{name}: {fault}" for name, fault in verdicts.items() if fault is not True), True)
