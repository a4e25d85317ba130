"""Prompts placed by time: reading a timeline as people type it.

A fox trots through the snow.
0:12 It stops and looks up.
0:30 cut: The fox asleep in its den.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from .errors import RecapError
from .geometry import FPS, MAX_SECONDS, latent_frame_of
from .request import Prompt

MAX_CUES = 500  # each prompt takes 8 MB once it is encoded

_COLON = "[:\uff1a]"
_TIME = re.compile(
    rf"(?:(?:(?P<hours>\d+){_COLON})?(?P<minutes>\d+){_COLON}(?=\d\d(?!\d))|(?P<spelled>\d+) ?m(?:in)? ?)?"
    r"(?P<seconds>\d+(?:[.,]\d+)?)(?P<unit> ?(?:seconds?|secs?|s|秒))?",
    re.IGNORECASE,
)
_LINE = re.compile(
    rf"[\[(]?(?P<time>{_TIME.pattern})"
    rf"(?:(?P<mark>[\])]|\t|\s*(?:{_COLON}(?!\d)|\||[-\u2013\u2014,;](?=\s))|$)|\s)[\s:|\u2013\u2014-]*(?P<text>.*)",
    re.IGNORECASE,
)
_SPAN = re.compile(  # 0:12 - 0:20, or [12-20s]
    r"[\[(]?(\d{1,3}(?:[:.]\d+)*s?) ?(?:[-\u2013\u2014]|-+>|to) ?(?:\d+:\d\d|\d{1,3}(?:\.\d+)?s?(?:[\])]|:\s))"
)
_UNCOUNTABLE = re.compile(r"(?:an?|the)\s|\d", re.IGNORECASE)  # no count is followed by these
_CUT = re.compile(rf"(?:\[cut\]{_COLON}?|cut(?: to)?\s*{_COLON})\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Cue:
    """One line of a timeline."""

    line: int
    seconds: float
    text: str
    cut: bool = False

    def prompt(self, embeds: Tensor) -> Prompt:
        return prompt_at(embeds, self.seconds, self.cut, f"Line {self.line} of the timeline")


def prompt_at(embeds: Tensor, seconds: float, cut: bool = False, label: str = "") -> Prompt:
    return Prompt(embeds, latent_frame_of(round(seconds * FPS)), cut, label or f"The prompt for {clock(seconds)}")


def encode_timeline(cues: Sequence[Cue], encode: Callable[[list[str]], Sequence[Tensor]]) -> tuple[Prompt, ...]:
    """The cues as prompts. `encode` is called once, with each text once."""
    texts = list(dict.fromkeys(cue.text for cue in cues))
    embeds = dict(zip(texts, encode(texts), strict=True))
    return tuple(cue.prompt(embeds[cue.text]) for cue in cues)


def read_timeline(path: Path) -> list[Cue]:
    try:
        return parse_timeline(path.read_text(encoding="utf-8"))
    except UnicodeDecodeError as error:
        raise RecapError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from error


def parse_timeline(text: str) -> list[Cue]:
    """One prompt a line, each after its time. The first may go without. Lines that start with # are skipped."""
    lines = [(number, line.strip()) for number, line in enumerate(text.replace("\ufeff", "").splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("#")]
    if not 1 <= len(lines) <= MAX_CUES:
        raise RecapError(f"A timeline takes 1 to {MAX_CUES} prompts, and this one has {len(lines)}.")
    bare_times = re.match(r"0(?:[.,]0+)?\s", lines[0][1]) is not None
    cues: list[Cue] = []
    for number, line in lines:
        try:
            cue = _read_line(number, line, first=not cues, bare_times=bare_times)
            if cues and cue.seconds <= cues[-1].seconds:
                raise RecapError(f"{clock(cue.seconds)} is not after {clock(cues[-1].seconds)}, the time before it.")
        except RecapError as error:
            raise RecapError(f"Line {number} of the timeline: {error}") from None
        cues.append(cue)
    return cues


def _read_line(number: int, line: str, first: bool, bare_times: bool) -> Cue:
    """`3 dogs` and `80s disco` look like times. They are taken as such only where nothing else could be meant."""
    seconds, text = 0.0, line
    if found := _SPAN.match(line):
        raise RecapError(f"a prompt lasts until the next one, so give only the time at which it starts: {found[1]}.")
    if found := _LINE.fullmatch(line):
        certain = found["minutes"] or found["mark"] is not None or not float(found["seconds"].replace(",", "."))
        certain = certain or _UNCOUNTABLE.match(found["text"]) or _CUT.match(found["text"])
        if certain or (not first and (found["unit"] or bare_times)):
            seconds, text = parse_time(found["time"]), found["text"]
        elif not first:
            time = found["time"]
            raise RecapError(f"{time} may be a time or part of the prompt. Write '{time}s', or put a time before it.")
    elif not first:
        raise RecapError(f"{line.split()[0][:20]!r} is not a time. Start each line with one, such as 0:12 or 12s.")
    cut = _CUT.match(text)
    if not (text := text[cut.end() :] if cut else text):
        raise RecapError("there is no prompt after the time.")
    return Cue(number, seconds, text, cut is not None)


def parse_time(text: str) -> float:
    """Seconds, from `12`, `12.5s`, `1m30s`, `0:12` or `00:00:12.5`."""
    if not (found := _TIME.fullmatch(text.strip())):
        raise RecapError(f"{text[:20]!r} is not a time. Write one like 12, 12s, 0:12 or 00:00:12.5.")
    hours, minutes = float(found["hours"] or 0), float(found["minutes"] or found["spelled"] or 0)
    seconds = float(found["seconds"].replace(",", "."))
    if (found["minutes"] and seconds >= 60) or (found["hours"] and minutes >= 60):
        raise RecapError(f"{text} is not a time: minutes and seconds go up to 59.")
    if (total := 3600 * hours + 60 * minutes + seconds) > MAX_SECONDS:
        raise RecapError(f"{text[:20]} is after {clock(MAX_SECONDS)}, the end of the longest video.")
    return total


def clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(100 * seconds), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}".removesuffix(".00")
