"""The error that users are meant to read."""

from collections.abc import Collection
from importlib import import_module
from types import ModuleType


class RecapError(Exception):
    """A fault that the user can cure. Its message names the cause and needs no traceback."""


def require(module: str) -> ModuleType:
    """Import an optional dependency, or say how to add just that: an extra would replace ComfyUI's OpenCV."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise RecapError(
            f"This needs {package}. Run this with the same Python: python -m pip install {package}"
        ) from error


def opencv() -> ModuleType:
    """OpenCV, which a ComfyUI may lack: its variants overwrite one another, so the pack does not demand one."""
    try:
        return import_module("cv2")
    except ModuleNotFoundError as error:
        raise RecapError("OpenCV is missing. Run the pack's install.py with this Python, and restart.") from error


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA's allocator has an error of its own. The CPU's and Apple's raise a plain RuntimeError."""
    marks = ("MemoryError", "DefaultCPUAllocator", "out of memory", "std::bad_alloc")
    return isinstance(error, MemoryError) or any(mark in repr(error) for mark in marks)


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a value outside `low..high`, and NaN."""
    if not low <= value <= high:
        raise RecapError(f"{name} must be between {low} and {high}, not {value}.")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise RecapError(f"There is no {name} named {value!r}. Choose from {', '.join(choices)}.")
