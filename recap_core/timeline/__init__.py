"""Prompts placed by time. A line means what was typed, or is refused.

    A fox trots through the snow.
    0:12 It stops and looks up.
    0:30 cut: The fox asleep in its den.

A line is `[bullet] [time] [mark]... prompt`. The prompts of a sweep are read by the same rules.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from ..errors import RecapError
from ..request import Prompt
from .marks import MARKS, read_marks
from .markup import HOW, at_line, check_words, only_cell, typed_lines
from .times import clock, find_stamp, parse_time, refuse_span

__all__ = ["Cue", "clock", "encode_timeline", "parse_time", "parse_timeline", "read_timeline", "timeline_of"]

MAX_CUES = 500  # each prompt takes 8 MB once it is encoded


@dataclass(frozen=True)
class Cue:
    """One line of a timeline."""

    line: int
    seconds: float
    text: str
    cut: bool = False
    scene: bool = False
    seed: int | None = None

    @property
    def other_marks(self) -> list[tuple[str, object]]:
        """Those that it has besides a cut."""
        marks = ((name, getattr(self, name)) for name in MARKS if name != "cut")
        return [(name, value) for name, value in marks if value is not None and value is not False]

    @property
    def label(self) -> str:
        return f"Line {self.line} of the timeline"

    def texts(self, shot_words: str) -> list[str]:
        """What is encoded for it: its text, and where it opens a scene, that text after a backbone's words for one."""
        if not (self.scene and shot_words):
            return [self.text]
        text = self.text.removeprefix(shot_words)
        return [text, shot_words + text]

    def prompt(self, embeds: Mapping[str, Tensor], shot_words: str) -> Prompt:
        """`embeds` has each of its `texts`."""
        plain, *announced = (embeds[text] for text in self.texts(shot_words))
        marks = self.cut, self.label, self.scene, self.seed, self.text
        return Prompt(plain, self.seconds, *marks, announced=next(iter(announced), None))


def encode_timeline(
    cues: Sequence[Cue], encode: Callable[[list[str]], Sequence[Tensor]], shot_words: str = ""
) -> tuple[Prompt, ...]:
    """The cues as prompts, for a backbone with these `shot_words`. `encode` is called once, with each text once."""
    texts = list(dict.fromkeys(text for cue in cues for text in cue.texts(shot_words)))
    embeds = dict(zip(texts, encode(texts), strict=True))
    return tuple(cue.prompt(embeds, shot_words) for cue in cues)


def timeline_of(prompts: Sequence[Prompt]) -> str:
    """The prompts as they would be typed."""

    def line(prompt: Prompt) -> str:
        marks = ["scene:"] * prompt.scene + ["cut:"] * prompt.cut + [f"seed {prompt.seed}:"] * (prompt.seed is not None)
        time = [clock(prompt.seconds)] if marks or len(prompts) > 1 else []
        return " ".join([*time, *marks, " ".join(prompt.text.split()) or "(a prompt whose words are not stored)"])

    return "\n".join(map(line, sorted(prompts, key=lambda prompt: prompt.seconds)))


def read_timeline(path: Path) -> list[Cue]:
    return parse_timeline(read_text(path))


def read_text(path: Path) -> str:
    try:
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text
    except UnicodeDecodeError:
        pass
    raise RecapError(f"{path.name} is not UTF-8 text. Save it as UTF-8.")


def parse_timeline(text: str) -> list[Cue]:
    """One prompt a line, each after its time. The first may go without. Lines that start with # are skipped."""
    return read_cues(list(typed_lines(text, "the timeline")), "the timeline")


def read_cues(lines: Sequence[tuple[int, str]], name: str) -> list[Cue]:
    if not 1 <= len(lines) <= MAX_CUES:
        raise RecapError(f"A timeline takes 1 to {MAX_CUES} prompts, and this one has {len(lines)}.")
    opening = find_stamp(lines[0][1])
    bare_times = opening is not None and opening.bare and opening.zero
    cues: list[Cue] = []
    for number, line in lines:
        with at_line(number, name):
            cues.append(_read_cue(number, line, cues[-1].seconds if cues else None, bare_times))
    if opening and opening.bare and len(cues) > 1 and all(cue.seconds == n for n, cue in enumerate(cues, 1)):
        raise RecapError(f"The lines of {name} seem to be numbered, not timed. {HOW}")
    untimed = not (cues[-1].seconds or (opening and opening.zero))
    if untimed and "|" in re.sub(r"{[^{}]*}", "", cues[0].text):  # {red|blue} is ComfyUI's wildcard
        raise RecapError(f"Line {cues[0].line} of {name}: '|' may part several prompts. If not, start with 0:00. {HOW}")
    return cues


def _read_cue(number: int, line: str, after: float | None, bare_times: bool) -> Cue:
    stamp = find_stamp(line, after or 0)
    refuse_span(line, stamp)
    kinds = ("sure",) if after is None else ("sure", "likely", "count") if bare_times else ("sure", "likely")
    if stamp and stamp.kind in kinds:
        seconds, (marks, text) = parse_time(stamp.time), read_marks(stamp.rest)
        more, text = read_marks(only_cell(text, stamp.gap))
        marks |= more
    elif after is None:
        seconds, (marks, text) = 0.0, read_marks(line)
    else:
        check_words(line)
        if stamp:
            raise RecapError(
                f"{stamp.time} may be a time or part of the prompt. Write the time like 0:12, or put one before it."
            )
        raise RecapError(f"{line.split()[0][:20]!r} is not a time. Start each line with one, such as 0:12 or 12s.")
    if not text:
        raise RecapError(f"there is no prompt after the time. {HOW}")
    check_words(text)
    if after is not None and seconds <= after:
        advice = "" if after else " If the line above is a title or a header, put # before it."
        raise RecapError(f"{clock(seconds)} is not after {clock(after)}, the time before it.{advice}")
    return Cue(number, seconds, text, **marks)


def check_untimed(line: str) -> None:
    """Refuse a line that is to be a prompt as it stands, but holds more than words."""
    refuse_span(line, find_stamp(line))
    if read_marks(line)[0]:
        raise RecapError(f"a mark needs a time before it. {HOW}")
    check_words(line)
