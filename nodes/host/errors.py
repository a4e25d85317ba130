"""Errors as a user of the editor needs them. `web/notices.js` shows them."""

import inspect
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import comfy.model_management
import folder_paths
from comfy_api.latest import io

from ...recap_core.errors import RecapError


def from_comfyui(message: object) -> str:
    """The message with its paths starting at ComfyUI's folder. The editor blanks absolute ones in its own report."""
    base = re.escape(os.path.join(folder_paths.base_path, ""))  # noqa: PTH118 (a Path has no last separator)
    return re.sub(rf"(?<![\w./\\]){base}", lambda _: f"ComfyUI{os.sep}", str(message))


@contextmanager
def _executing() -> Iterator[None]:
    # On Python 3.15, ComfyUI keeps listing a model that the garbage collector freed, and then fails to make room.
    comfy.model_management.cleanup_models()
    try:
        yield
    except RecapError as error:
        raise RecapError(from_comfyui(error)) from error


def explained(node: type[io.ComfyNode]) -> type[io.ComfyNode]:
    """The same node, whose errors name files as `from_comfyui` does."""

    class Explained(node):
        @classmethod
        def execute(cls, *values: Any, **inputs: Any) -> Any:
            with _executing():
                return super().execute(*values, **inputs)

    class ExplainedAsync(node):
        @classmethod
        async def execute(cls, *values: Any, **inputs: Any) -> Any:
            with _executing():
                return await super().execute(*values, **inputs)

    result = ExplainedAsync if inspect.iscoroutinefunction(node.execute) else Explained
    result.__name__ = node.__name__
    return result
