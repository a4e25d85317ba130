"""Errors as a user of the editor needs them. `web/notices.js` shows them."""

import os
import re
from typing import Any

import folder_paths
from comfy_api.latest import io

from ...recap_core.errors import RecapError


def from_comfyui(message: object) -> str:
    """The message with its paths starting at ComfyUI's folder. The editor blanks absolute ones in its own report."""
    base = re.escape(os.path.join(folder_paths.base_path, ""))  # noqa: PTH118 (a Path has no last separator)
    return re.sub(rf"(?<![\w./\\]){base}", lambda _: f"ComfyUI{os.sep}", str(message))


def explained(node: type[io.ComfyNode]) -> type[io.ComfyNode]:
    """The same node, whose errors name files as `from_comfyui` does."""

    class Explained(node):  # type: ignore[valid-type, misc]
        @classmethod
        def execute(cls, *values: Any, **inputs: Any) -> Any:
            try:
                return super().execute(*values, **inputs)
            except RecapError as error:
                raise RecapError(from_comfyui(error)) from error

    Explained.__name__ = node.__name__
    return Explained
