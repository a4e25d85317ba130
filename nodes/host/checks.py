"""Checking widgets when a graph is queued, so that a typo is named before any model loads or any video is made."""

from collections.abc import Callable
from typing import Any

from ...recap_core.errors import RecapError


def verdict(check: Callable[..., object], *values: Any) -> bool | str:
    """What `validate_inputs` returns. A value that comes by a link is None here, and is checked when its node runs."""
    try:
        if None not in values:
            check(*values)
    except RecapError as error:
        return str(error)
    return True
