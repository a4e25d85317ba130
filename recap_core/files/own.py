"""A class in the user's own Python file."""

import hashlib
import inspect
import re
import sys
import traceback
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import RecapError
from ..paths import typed_path

TYPED = re.compile(r"(?P<file>.+\.py)(?::(?P<name>\w+))?", re.IGNORECASE)
_STORED = re.compile(r"\w+@[0-9a-f]{12}")


class OwnClass(str):
    """It stands where a built-in name does, and reads `Class@digest`, with a digest of the file's text.

    The text goes along in a pickle, so a worker needs no copy of the file. JSON keeps the name alone, and nothing
    turns a name back into code. So a stored run or a workflow, which may be a stranger's, can run none.
    """

    source: str
    file: str  # for tracebacks

    @classmethod
    def read(cls, typed: str | Path, base: type) -> "OwnClass":
        """Run `FILE.py` and take its subclass of `base`. `FILE.py:Class` chooses among several."""
        if not (parts := TYPED.fullmatch(str(typed))) or not (path := typed_path(parts["file"])).is_file():
            raise RecapError(f"There is no Python file at {parts['file'] if parts else typed}.")
        try:
            source = decode_source(path.read_bytes())
        except (SyntaxError, UnicodeError) as error:
            raise RecapError(f"Python cannot read {path}. Save it as UTF-8.") from error
        file = str(path.absolute())
        own = cls(f"{_choose(_run(source, file), base, parts['name'], path)}@{_digest(source)}")
        own.source, own.file = source, file
        return own

    def load(self) -> Any:
        return getattr(_run(self.source, self.file), self.partition("@")[0])


def is_own(name: object) -> bool:
    return isinstance(name, str) and bool(_STORED.fullmatch(name))


def lacks_file(name: object) -> bool:
    """Whether this is only the name of a user's class, as a run stores it."""
    return is_own(name) and not isinstance(name, OwnClass)


def load_own(name: str, kind: str) -> Any:
    if not isinstance(name, OwnClass):
        raise RecapError(
            f"The {kind} {name} is from a user's own Python file, which neither a run nor a workflow can load. "
            "Such a run can only be continued on the command line, with that file named again."
        )
    return name.load()


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:12]


@cache
def _run(source: str, file: str) -> ModuleType:
    module = ModuleType(f"recap_own_{_digest(source)}")
    module.__file__, sys.modules[module.__name__] = file, module  # dataclasses look their module up
    try:
        exec(compile(source, file, "exec"), vars(module))
    except Exception as error:
        lines = [line for call, line in traceback.walk_tb(error.__traceback__) if call.f_code.co_filename == file]
        where = f"{file}, line {lines[-1]}," if lines else file  # a syntax error gives its own line
        raise RecapError(f"{where} raised {type(error).__name__}: {error}") from error
    return module


def _choose(module: ModuleType, base: type, wanted: str | None, path: Path) -> str:
    classes = inspect.getmembers(module, inspect.isclass)
    found = {name: each for name, each in classes if issubclass(each, base) and each.__module__ == module.__name__}
    names = [wanted] if wanted else [name for name in found if not inspect.isabstract(found[name])] or list(found)
    if not names or names[0] not in found:
        raise RecapError(f"{path} defines no subclass of {base.__name__}{f' named {wanted}' if wanted else ''}.")
    if len(names) > 1:
        raise RecapError(f"{path} defines {' and '.join(names)}. Choose one, as in {path}:{names[0]}.")
    if lacking := sorted(getattr(found[names[0]], "__abstractmethods__", ())):
        raise RecapError(f"{names[0]} in {path} must also define {' and '.join(lacking)}.")
    return names[0]
