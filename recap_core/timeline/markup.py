"""What surrounds prompts in a file. The dress of a list or a table is taken off, and other notations are refused."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import RecapError
from .marks import COLON, DASH, PAUSE
from .times import SECONDS

_BULLET = re.compile(rf"(?:(?:{DASH}|[*>])\s+|[\u2022\u00b7\u25aa\u25cf\u25e6|]\s*|\d{{1,4}}[.)]\s+)*")
_PLAIN = str.maketrans("\u00a0\u202f", "  ", "\ufeff")
_NO_WORDS = re.compile(r"[-\s,;:|=_*\"]*|```\w*")  # empty rows, rules and code fences
_COLUMN = r"(?:time(?:stamp|code)?|start(?: time)?|seconds)(?: \(s\))?"
_HEADER = re.compile(rf"\W*{_COLUMN}\W+(?:cut\W+)?(?:prompt|text|description)\W*", re.I)
_OTHER_FILES = {
    "is JSON": r"""^\[?\s*\{\s*(?:["']|$)|^\[\s*(?:["']|$)|^"[^"]*"\s*:\s*["\[{]""",
    "belongs to a subtitle file": r"^WEBVTT|^\[Script Info\]|^Dialogue: \d|\d[.,]\d{3}\s?-->\s?\d",
    "names columns other than a time and a prompt": (
        r"^(?:\W*(?:time|start|end|duration|length|seconds|frames?|shot|scene|cut|prompt|text|description|notes?|id)"
        r"(?: \(s\))?\s*(?:[,;|\t]|$)){2,9}\W*$"
    ),
}
_MARKUP = {  # it would be given to the model as if it were words
    "numbers a shot": (
        rf"(?:^\W?|[.!?;|]\s)(?:shot|scene|prompt|clip|segment|part|frame)\s?#?\d+\s*(?:{PAUSE}|[.(\[\])]|\d+:\d\d|$)"
    ),
    "is a time inside a prompt": (
        rf"\[\s?\d[\d.:]{{0,11}}(?:\s?{SECONDS}?\s?{DASH}\s?[\d.:]{{1,12}})?(?:\s?{SECONDS}|(?<=:\d\d))\s?#?\]"
        rf"|\((?![2-9]0s|\d{{4}})(?:\d[\d.]{{0,5}}s?\s?{DASH}\s?)?(?:\d[\d.]{{0,5}}\s?{SECONDS}|0?0:\d\d)\)"
        rf"|(?:^|[.!?;,|\t]\s?)(?:at\s)?0?0:\d\d|\s0?0:\d\d(?=\s?{PAUSE}(?<!,)|\s(?:(?-i:[A-Z])|an?\s|the\s))"
        rf"|[.!?;|]\s(?![2-9]0s|\d{{4}})\d[\d.]{{0,5}}\s?{SECONDS}\s(?:{DASH}|(?-i:[A-Z])|an?\s|the\s)"
        rf"|(?:[.!?;,|]\s|^for\s)(?!\d{{4}})\d[\d.]{{0,5}}\s?{SECONDS}\s?{COLON}|^0:\d|^(?:@|t\s?=\s?)\d"
    ),
    "is a mark that is not set off after the time": (
        r"^(?:cut\sto\b|cut[,.]\s|cut\s(?=(?-i:[A-Z]))|(?-i:CUT)\s)|[\[(]cut[\])]|\d\s?s?\W{1,3}cut:|[|\t]\s?cut$"
    ),
}
HOW = "Write one prompt a line, each after the time at which it starts, like '0:12 A fox' or '0:30 cut: The den'."


def typed_lines(text: str, name: str) -> Iterator[tuple[int, str]]:
    """The lines that say something, by number, without the dress of a list or a table."""
    for number, line in enumerate(text.splitlines(), 1):
        line = re.sub(r"^[\s\u200b-\u200f\u202a-\u202e\u2060]+|\*\*", "", line.translate(_PLAIN)).strip()
        if not (line.startswith("#") or _NO_WORDS.fullmatch(line) or _HEADER.fullmatch(line)):
            with at_line(number, name):
                check_words(line, _OTHER_FILES)
            yield number, _BULLET.sub("", line, count=1) or line


def only_cell(text: str, gap: str) -> str:
    """The prompt of a spreadsheet's or a table's row, in which `gap` parts the cells."""
    if not (border := re.search(r"[|\t]|[,;]$", gap)):
        return text
    text = text.rstrip(border[0] + " ")
    if quoted := re.fullmatch(r'"((?:[^"]|"")*)"', text):
        return quoted[1].replace('""', '"').strip()
    if (border[0] in "|\t" and border[0] in text) or re.search(
        rf"[{border[0]}](?:cut|true|false|yes|no|\d+)$", text, re.I
    ):
        raise RecapError(f"this row has more cells than a time and a prompt. {HOW}")
    return text


def check_words(text: str, faults: dict[str, str] = _MARKUP) -> None:
    """Refuse another tool's markup, and a mark or a time that would be taken for words."""
    for fault, pattern in faults.items():
        if found := re.search(pattern, text, re.I):
            raise RecapError(f"{text[found.start() :].lstrip('.!?;,| ')[:24]!r} {fault}. {HOW}")


@contextmanager
def at_line(number: int, name: str) -> Iterator[None]:
    try:
        yield
    except RecapError as error:
        raise RecapError(f"Line {number} of {name}: {error}") from None
