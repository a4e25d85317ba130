"""Having the host run a node again when what it cached will not do."""

from collections import Counter
from pathlib import Path
from weakref import finalize


class Watched:
    """The files that one kind of node's cached outputs stand for. Its `fingerprint_inputs` returns `fingerprint()`."""

    def __init__(self) -> None:
        self._files: Counter[Path] = Counter()
        self._losses = 0

    @property
    def files(self) -> set[Path]:
        """Those whose output is still alive, in the host's cache or elsewhere."""
        return set(+self._files.copy())

    def watch(self, output: object, *files: Path) -> None:
        self._files.update(files)
        finalize(output, self._files.subtract, files)

    def spoil(self) -> None:
        """Run again next time, though the inputs are the same."""
        self._losses += 1

    def fingerprint(self) -> int:
        """Changes when a result was spoilt, or someone has deleted one of its files."""
        for lost in [path for path in self.files if not path.exists()]:
            del self._files[lost]
            self.spoil()
        return self._losses
