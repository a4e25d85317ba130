"""Figures as plain text."""

import unicodedata
from collections.abc import Iterable, Sequence

from .figures import FIGURES, Findings, Missing, show
from .measure import Evaluation

APPROXIMATION = "approx.: not measured with VBench's own model or protocol, so not comparable with its scores."


def align(rows: Sequence[Sequence[str]]) -> str:
    """Columns, the first flush left and the rest flush right. Control characters are shown, not obeyed."""
    cells = [[printable(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells)


def printable(text: str) -> str:
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in text)


def measured(findings: Sequence[Findings]) -> list[str]:
    """The figures that at least one video has."""
    return [key for key in FIGURES if any(not isinstance(found.figures[key], Missing) for found in findings)]


def gaps(findings: Iterable[Findings]) -> list[str]:
    """One line for each reason why figures are missing."""
    labels: dict[str, dict[str, None]] = {}
    for found in findings:
        for key, value in found.figures.items():
            if isinstance(value, Missing):
                labels.setdefault(value.reason, {})[FIGURES[key].label] = None
    return [f"{' / '.join(names)}: {reason}" for reason, names in labels.items()]


def footnotes(findings: Iterable[Findings]) -> str:
    return "\n".join([APPROXIMATION, *(f"n/a  {printable(gap)}" for gap in gaps(findings))])


def figure_rows(evaluations: Sequence[Evaluation]) -> list[list[str]]:
    """The videos' names, then a row for each figure."""
    findings = [evaluation.findings for evaluation in evaluations]
    rows = [["", *(e.name for e in evaluations)], ["Seconds", *(f"{e.seconds:.1f}" for e in evaluations)]]
    rows += [[FIGURES[key].title, *(show(key, found.figures[key]) for found in findings)] for key in measured(findings)]
    return rows


def figure_table(evaluations: Sequence[Evaluation]) -> str:
    return f"{align(figure_rows(evaluations))}\n\n{footnotes(evaluation.findings for evaluation in evaluations)}"
