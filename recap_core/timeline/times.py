"""Times as people write them, and telling a time from words that begin with a number."""

import re
from typing import Literal, NamedTuple

from ..errors import RecapError
from ..geometry import MAX_SECONDS
from .marks import COLON, DASH, PAUSE, read_marks

_NUMBER = r"\d{1,9}(?:\.\d{1,9}|,\d\d?(?![\d,]))?"  # 1,000 is no decimal, and 12,20, is two cells
_HOURS, _MINUTES, SECONDS = r"(?:hours?|hrs?|h)", r"(?:minutes?|mins?\.?|m|分钟?)", r"(?:seconds?|secs?\.?|s|秒)"
_CLOCK = (
    rf"(?:(?P<h>\d{{1,9}}){COLON})?(?P<m>\d{{1,9}}){COLON}(?P<s>\d\d(?:[.,]\d{{1,9}})?)"
    rf"(?:s\b|\s?(?:{_MINUTES}|{SECONDS})(?=\s?{PAUSE}|[\])]|$))?"
)
_SPELLED = (
    rf"(?=\d)(?:(?P<hours>{_NUMBER})\s?{_HOURS}(?![a-z])(?:,?\s?(?:and\s)?(?=\d))?)?"
    rf"(?:(?P<minutes>{_NUMBER})\s?{_MINUTES}(?![a-z])(?:,?\s?(?:and\s)?(?=\d))?)?"
    rf"(?:(?P<seconds>{_NUMBER})(?P<unit>\s?{SECONDS})?)?(?<!\s)"
)
_TIME = re.compile(rf"(?P<time>{_CLOCK}|{_SPELLED})", re.I)
_STAMP = re.compile(  # a time, and what sets it off from the rest
    rf"(?P<open>[\[(\u3010\uff08\"]\s?)?{_TIME.pattern}(?<=\w|\.)"
    rf"(?P<gap>(?(open)\s?[\])\u3011\uff09\"]|(?!))(?:\s*?{PAUSE})*|(?:\s*?{PAUSE})+|[,;](?<=:\d\d.)|\.(?=\s)|$|(?=\s)"
    rf"|(?<=:\d\d|..秒)(?=[^\x00-\x7f]))\s*",
    re.I,
)
_UNTIL = re.compile(rf"\s*(?:{DASH}+>?|[~\uff5e\u2192/]|[,;](?=\d+[,;])|\.\.+|to|until|till|through)\s*", re.I)
_ARTICLE = re.compile(r"(?:an?|the)\s", re.I)
_DECADE, _YEAR = re.compile("[2-9]0s"), re.compile(r"[1-9]\d\d(?:0s|\d)")
_IN_A_PHRASE = re.compile(  # what looks like a time belongs to the sentence that it starts
    r"\d+[:.]\d\d\s?(?:(?-i:am|AM)\b|a\.m|p\.?m\b|o.clock|(?-i:in the) (?:morning|afternoon|evening)(?:[,.]|$))"
    r"|[2-9]0s\s(?:style|era|disco|music|fashion|aesthetic|retro|vibes?|inspired|themed|sitcom|anime|synthwave|vhs)\b"
    r"|\d+\s?[a-z]*\s(?-i:of|ago|earlier|later)\b|\d+\syears?\Wold"
    r"|\d+\s(?:seconds|minutes)\s(?-i:in|into|after|before|to|until|long|pass|left|remain|from)\b",
    re.I,
)


class Stamp(NamedTuple):
    """What looks like a time at the start of a line.

    `sure` is a time anywhere. The others are part of the prompt on a first line. Further down, `likely` is a time
    (`30s fox`), `count` is one only among bare numbers (`3 dogs`), and `doubtful` never is (`1950s`, `5:30 pm`).
    """

    time: str
    kind: Literal["sure", "likely", "count", "doubtful"]
    gap: str
    rest: str

    @property
    def zero(self) -> bool:
        return not any(map(int, re.findall(r"\d", self.time)))

    @property
    def bare(self) -> bool:
        return re.fullmatch(_NUMBER, self.time) is not None


def find_stamp(line: str, after: float = 0) -> Stamp | None:
    """`after` is the time before. A year is a time only in a timeline that has already come half that far."""
    if not (found := _STAMP.match(line)):
        return None
    time, gap, rest = found["time"], found["gap"], line[found.end() :]
    marked = bool(read_marks(rest)[0])
    set_off = bool(gap or not rest or marked or _ARTICLE.match(rest))
    short_unit = found["unit"] and found["unit"].strip().lower() in ("s", "sec", "secs", "秒")
    kind: Literal["sure", "likely", "count", "doubtful"]
    if (_YEAR.fullmatch(time) and int(time[:4]) > 2 * after and not marked) or _IN_A_PHRASE.match(line):
        kind = "doubtful"
    elif found["m"]:  # 0:12,3 dogs may be two cells of a row
        kind = "doubtful" if re.search(r",\d\d?$", time) and not set_off else "sure"
    elif found["hours"] or found["minutes"] or (found["unit"] and not short_unit):
        whole = found["minutes"] and found["seconds"] and (found["unit"] or " " not in time)
        loose_end = found["seconds"] and not found["unit"]  # 1 minute 3 Dalmatians run
        sure = set_off or whole or (rest[0].isupper() and not loose_end)
        kind = "sure" if sure else "likely" if time.lower().endswith(("seconds", "minutes")) else "doubtful"
    elif _DECADE.fullmatch(time):
        kind = "sure" if set_off and (marked or gap != ",") else "likely"
    elif short_unit or set_off or not float(found["seconds"].replace(",", ".")):
        kind = "sure"
    elif re.match(rf"[^\W\d]+\s?(?:{COLON}|\s{DASH}\s)", rest):  # 48 frames: a unit that is not ours
        kind = "doubtful"
    else:
        kind = "likely" if rest[0].isdigit() else "count"
    return Stamp(time, kind, gap, rest)


def refuse_span(line: str, stamp: Stamp | None) -> None:
    """Refuse a second time after the first. `2-3 dogs` and `0:12 - 80s disco` have none."""
    if not (start := _TIME.match(line := line.lstrip('[("'))) or not start[0] or _YEAR.fullmatch(start[0]):
        return
    until = _UNTIL.match(line, start.end())
    rest = line[until.end() :] if until else stamp.rest if stamp else ""
    end = find_stamp(re.sub(r'^[\[("]?([^\])"]{1,20})[\])"]', r"\1:", rest) if until or rest[:1] == '"' else rest)
    if end is None or end.kind == "doubtful":
        spans = bool(until and re.match(rf"end\s?(?:{PAUSE}|[\])])", rest, re.I))
    elif until:
        both_bare = end.bare and start[0][-1].isdigit() and not start["m"]
        spans = end.kind == "sure" or not end.bare or (both_bare and (stamp is not None or not float(start[0][0])))
    else:
        spans = end.kind == "sure" and (bool(end.gap) or not end.bare)
    if spans:
        raise RecapError(f"a prompt lasts until the next one, so give only the time at which it starts: {start[0]}.")


def parse_time(text: str) -> float:
    """Seconds, from `12`, `12.5s`, `1m30s`, `2 minutes`, `0:12` or `00:00:12.5`."""
    if not (found := _TIME.fullmatch(text := text.strip())):
        raise RecapError(f"{text[:20]!r} is not a time. Write one like 12, 12s, 0:12 or 00:00:12.5.")
    parts = found.group("h", "m", "s") if found["m"] else found.group("hours", "minutes", "seconds")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in parts)
    if (parts[1] and seconds >= 60) or (parts[0] and minutes >= 60):
        raise RecapError(f"{text} is not a time: minutes and seconds go up to 59.")
    if (total := 3600 * hours + 60 * minutes + seconds) > MAX_SECONDS:
        raise RecapError(f"{text[:20]} is after {clock(MAX_SECONDS)}, the end of the longest video.")
    return total


def clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(100 * seconds), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}".removesuffix(".00")
