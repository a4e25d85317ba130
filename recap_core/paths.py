"""Paths: reading one that was typed, choosing one that harms nothing, and writing to one whole or not at all."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from .errors import RecapError

PARTIAL = ".partial.mp4"  # a video that is still being written
RUN = ".run"  # a run's folder


def free_names(stem: Path, *suffixes: str) -> tuple[Path, ...]:
    """The stem with each suffix. If any of those exists, `stem-2` is tried instead, and so on."""
    stems = (f"{stem.name}-{number}" if number > 1 else stem.name for number in count(1))
    choices = (tuple(stem.with_name(name + suffix) for suffix in suffixes) for name in stems)
    return next(paths for paths in choices if not any(path.exists() for path in paths))


def check_free(path: Path, overwrite: bool) -> None:
    if not overwrite and path.exists():
        raise RecapError(f"{path} exists. Choose another name, or allow overwriting.")


def typed_path(text: str) -> Path:
    """A path as a user types it, where `~` is their home."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises on a name such as ~draft.mp4)


def portable_path(path: Path) -> str:
    """A path to store: it works from any folder, and does not give away the user's name."""
    whole = path.absolute()
    return f"~/{whole.relative_to(Path.home()).as_posix()}" if whole.is_relative_to(Path.home()) else str(whole)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the body has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, contents: Any) -> None:
    with atomic(path) as scratch:
        text = json.dumps(contents, indent=2, ensure_ascii=False) + "\n"
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")  # a file's name need not be UTF-8
