"""The order of imports in `recap_core`, as `docs/architecture.md` gives it."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
CORE = ROOT / "recap_core"


def documented_order():
    table = (
        (ROOT / "docs/architecture.md").read_text(encoding="utf-8").partition("## The core")[2].partition("\n## ")[0]
    )
    return [name for row in re.findall(r"(?m)^\| (`.*?) \|", table) for name in re.findall(r"`(\w+)", row)]


def imports(file):
    """Each module that a file imports, anywhere in it, as the parts of its whole name."""
    package = file.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            yield from ((*base, *filter(None, (node.module or "").split(".")), alias.name) for alias in node.names)


def test_no_import_runs_upward():
    order = documented_order()
    parts = {file: file.relative_to(CORE).parts[0].removesuffix(".py") for file in CORE.rglob("*.py")}
    assert sorted(order) == sorted(set(parts.values()) - {"__init__", "__main__"})
    upward = [
        f"{file.relative_to(CORE)} imports {name[1]}"
        for file, part in parts.items()
        if part in order
        for name in imports(file)
        if name[0] == "recap_core" and order.index(name[1]) > order.index(part)
    ]
    assert not upward


def test_few_modules_are_loose():
    assert len(list(CORE.glob("[!_]*.py"))) <= 17


def test_only_the_commands_see_argparse_and_the_core_never_sees_comfyui():
    for file in [*CORE.rglob("*.py"), *(ROOT / "nodes").rglob("*.py")]:
        names = list(imports(file))
        if "cli" not in file.relative_to(ROOT).parts and file.name != "__main__.py":
            assert not [name for name in names if name[0] == "argparse" or name[:2] == ("recap_core", "cli")], file
        if file.is_relative_to(CORE):
            assert not [name for name in names if name[0] in ("comfy", "comfy_api", "folder_paths", "server")], file


def test_no_error_of_the_core_names_a_flag():
    for file in (file for file in CORE.rglob("*.py") if "cli" not in file.relative_to(CORE).parts):
        raised = (node for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))) if isinstance(node, ast.Raise))
        assert not [text for node in raised if re.search(r"[ '\"]--[a-z]", text := ast.unparse(node))], file
