"""A sweep's prompts: a text file with one on each line, or a JSON list such as VBench's."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import RecapError
from ..timeline import Cue, check_untimed, read_cues, read_text
from ..timeline.markup import typed_lines
from ..timeline.times import find_stamp

MOST_PROMPTS = 10_000
TABLES = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".docx", ".rtf", ".jsonl"}


@dataclass(frozen=True)
class Script:
    """What one video is to show: a prompt, or a timeline of them."""

    cues: tuple[Cue, ...]
    text: str
    where: str  # such as "Line 3 of prompts.txt"
    labels: dict[str, Any] = field(compare=False)  # VBench's, if the file has them

    @property
    def shots(self) -> tuple[tuple[object, ...], ...]:
        """All that matters to the video, however it was typed."""
        return tuple((cue.seconds, " ".join(cue.text.split()), cue.cut, *cue.other_marks) for cue in self.cues)


def read_scripts(path: Path) -> list[Script]:
    """A prompt that comes twice is made once, and has the labels of both."""
    if path.suffix.lower() in TABLES:
        raise RecapError(f"{path.name} is not a list of prompts. Paste them into a .txt file, one on each line.")
    text = read_text(path)
    scripts: dict[object, Script] = {}
    for script in (_from_json if path.suffix.lower() == ".json" else _from_lines)(text, path.name):
        first = scripts.setdefault(script.shots, script)
        if first is not script and script.labels:
            dimensions = [*first.labels.get("dimension", ()), *script.labels["dimension"]]
            details = first.labels.get("auxiliary_info", {}) | script.labels.get("auxiliary_info", {})
            first.labels.update(dimension=list(dict.fromkeys(dimensions)), auxiliary_info=details)
    if not 1 <= len(scripts) <= MOST_PROMPTS:
        raise RecapError(f"A sweep takes 1 to {MOST_PROMPTS} prompts, and {path.name} has {len(scripts)}.")
    return list(scripts.values())


def _from_lines(text: str, name: str) -> list[Script]:
    """A line at time zero opens a timeline, and the lines with later times belong to it."""
    groups: list[list[tuple[int, str]]] = []
    opening = None
    for number, line in typed_lines(text, name):
        stamp, opens = find_stamp(line), _opens(line)
        if opening and stamp and not opens and (opening.bare or not stamp.bare or stamp.kind == "sure"):
            if stamp.kind != "sure" and ":" in opening.time:  # 80s disco
                raise RecapError(
                    f"Line {number} of {name}: {stamp.time!r} may be a time or part of a prompt. "
                    "Write a time like 0:12, or move the prompt above the timelines."
                )
            groups[-1].append((number, line))
        else:
            opening = stamp if opens else None
            groups.append([(number, line)])
    return [
        _script(
            lines, "\n".join(" ".join(line.split()) for _, line in lines), f"Line {lines[0][0]} of {name}", name, {}
        )
        for lines in groups
    ]


def _opens(line: str) -> bool:
    """`0 gravity` is a prompt here, since most lines of a sweep have no time."""
    stamp = find_stamp(line)
    return stamp is not None and stamp.zero and not (stamp.bare and not stamp.gap and re.match("[a-z]{4}", stamp.rest))


def _from_json(text: str, name: str) -> list[Script]:
    try:
        entries = json.loads(text)
    except ValueError as error:
        raise RecapError(f"{name} is not valid JSON: {error}.") from error
    if not isinstance(entries, list):
        raise RecapError(f"{name} must hold a list of prompts, or of VBench's entries.")
    scripts = []
    for number, entry in enumerate(entries, 1):
        where = f"Entry {number} of {name}"
        match entry:
            case str(prompt) if prompt.strip():
                scripts.append(_entry(prompt.strip(), where, {}))
            case {"prompt_en": str(prompt), "dimension": list(dimensions), **rest} if (
                prompt.strip()
                and all(isinstance(dimension, str) for dimension in dimensions)
                and isinstance(rest.get("auxiliary_info", {}), dict)
            ):
                scripts.append(_entry(prompt, where, entry))
            case _:
                raise RecapError(f"{where} is neither a prompt nor an entry with prompt_en and a list of dimensions.")
    return scripts


def _entry(text: str, where: str, labels: dict[str, Any]) -> Script:
    if re.search("[\ud800-\udfff]", text):
        raise RecapError(f"{where} holds half a character, such as an emoji that was cut off. Remove it.")
    name = where.replace("Entry", "entry", 1)
    return _script(list(typed_lines(text, name)), text, where, name, labels)


def _script(lines: list[tuple[int, str]], text: str, where: str, name: str, labels: dict[str, Any]) -> Script:
    if lines and _opens(lines[0][1]):
        return Script(tuple(read_cues(lines, name)), text, where, labels)
    for _, line in lines:
        if (stamp := find_stamp(line)) and stamp.kind == "sure" and (_opens(line) or not stamp.zero):
            raise RecapError(
                f"{where} has a time, but is in no timeline. Start the timeline's first line with 0:00. "
                "If it is a prompt, put a word first."
            )
        try:
            check_untimed(line)
        except RecapError as error:
            raise RecapError(f"{where}: {error}") from None
    return Script((Cue(1, 0.0, text),), text, where, labels)
