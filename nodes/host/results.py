"""The files behind what a node shows in itself. They are in the output folder, because a restart wipes temp."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import folder_paths

from .watched import Watched

FOLDER = "recap_previews"
RECENT = 8
NAME = "[0-9a-f]" * 32


class Results(Watched):
    """One kind of node's. A result stays while the host caches it, and after that while it is among the latest."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self._kind = kind

    @contextmanager
    def new(self, output: object) -> Iterator[tuple[Path, dict[str, Any]]]:
        """A folder to fill, and the UI payload that names it. `output` is a value that the node will return."""
        name = f"{FOLDER}/{self._kind}/{uuid.uuid4().hex}"
        (folder := Path(folder_paths.get_output_directory(), name)).mkdir(parents=True)
        try:
            yield folder, {"recap_result": [name]}
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self.watch(output, *folder.iterdir())
        self._prune(folder.parent)

    def _prune(self, root: Path) -> None:
        older = sorted(root.glob(NAME), key=lambda folder: folder.stat().st_mtime_ns)[:-RECENT]
        for folder in set(older) - {path.parent for path in self.files}:
            shutil.rmtree(folder, ignore_errors=True)  # Windows refuses while a player has it open
