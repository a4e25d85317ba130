"""The marks that may stand between a line's time and its prompt."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

COLON, DASH = "[:\uff1a]", "[-\u2010-\u2015\u2212]"
PAUSE = rf"(?:{COLON}(?!\d)|[|\t\uff0c]|[,;](?!\d)|[-=]{{1,2}}>|\u2192|[\u2013\u2014]|{DASH}+(?=\s|$|(?-i:[A-Z])))"


class Mark(NamedTuple):
    """A word between the time and the prompt, such as `cut:` or `[cut]`."""

    spelling: str  # a pattern; its group, if it has one, is the mark's value
    read: Callable[[str], Any] = bool


MARKS = {  # by the field of `Cue` that each sets
    "cut": Mark(r"(?:(?:hard|jump|smash|match)[ -])?cut(?:\sto)?|new\sshot"),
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
