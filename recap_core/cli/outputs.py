"""Checking, before any long work, that a command's results can be saved."""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import RecapError


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace output files that exist")


def check_mp4(video: Path | None, flag: str = "--output") -> None:
    if video and video.suffix.lower() != ".mp4":
        raise RecapError(f"The video is an MP4, so {flag} must end in .mp4, not {video.name!r}.")


def check_outputs(*paths: Path | None, overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """It makes no folder, because the command may yet be refused."""
    sources = {path.resolve() for path in inputs if path is not None}
    wanted = [path.resolve() for path in paths if path is not None]
    for path in wanted:
        if wanted.count(path) > 1:
            raise RecapError(f"Two outputs are both named {path}.")
        if path in sources:
            raise RecapError(f"{path} is an input. Choose another name for the result.")
        if path.is_dir():
            raise RecapError(f"{path} is a folder. Name a file.")
        if path.exists() and not overwrite:
            raise RecapError(f"{path} exists. Choose another name, or pass --overwrite.")
        try:
            tempfile.TemporaryFile(dir=next((up for up in path.parents if up.exists()), path.parent)).close()
        except OSError as error:
            raise RecapError(f"Cannot write to {path.parent}: {error.strerror}.") from error
