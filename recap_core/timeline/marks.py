"""The marks that may stand between a line's time and its prompt."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import check_range
from ..spec.seeds import MAX_SEED

COLON, DASH = "[:\uff1a]", "[-\u2010-\u2015\u2212]"
PAUSE = rf"(?:{COLON}(?!\d)|[|\t\uff0c]|[,;](?!\d)|[-=]{{1,2}}>|\u2192|[\u2013\u2014]|{DASH}+(?=\s|$|(?-i:[A-Z])))"


class Mark(NamedTuple):
    """A word between the time and the prompt, such as `cut:` or `[cut]`."""

    spelling: str  # a pattern; its group, if it has one, is the mark's value
    read: Callable[[str], Any] = bool


def _seed(digits: str) -> int:
    check_range("a seed", int(digits), 0, MAX_SEED)
    return int(digits)


MARKS = {  # by the field of `Cue` that each sets
    "cut": Mark(r"(?:(?:hard|jump|smash|match)[ -])?cut(?:\sto)?|new\sshot"),
    "scene": Mark(r"(?:new\s)?scene"),
    "seed": Mark(r"seed\s?[:=#]?\s?(\d{1,20})(?!\d)", _seed),
}


def read_marks(text: str) -> tuple[dict[str, Any], str]:
    marks: dict[str, Any] = {}
    while True:
        for field, mark in MARKS.items():
            word = rf"(?:{mark.spelling})"
            bracketed = re.match(rf"[\[(<]{word}{COLON}?[\])>](?:\s*?{PAUSE})*\s*", text, re.I)
            found = bracketed or re.match(rf"{word}(?:(?!,\s)(?:\s*?(?:{COLON}|{PAUSE}))+\s*|\.?$)", text, re.I)
            if found and field not in marks:
                marks[field], text = mark.read(found[found.lastindex or 0]), text[found.end() :]
                break
        else:
            return marks, text
