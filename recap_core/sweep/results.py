"""A sweep's figures side by side: as a table, a spreadsheet, JSON and a page."""

import csv
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..evaluate.figures import CURVES, FIGURES, Curve, Findings, Missing, Value, show
from ..evaluate.plots import plots
from ..evaluate.report import write_page
from ..evaluate.table import align, footnotes, gaps, measured, printable
from ..paths import atomic, write_json
from .paper import ADDRESS, CREDIT, Published
from .prompts import Script
from .settings import Setting
from .statistics import Comparison, Estimate, compare, estimate
from .store import Take
from .vbench import DIMENSIONS, Export, aggregates

FORMAT, VERSION = "sweep", 1
FILES = REPORT, SPREADSHEET, SUMMARY = "report.html", "results.csv", "results.json"
SHOWN_PROMPTS = 8  # in the report's stills


@dataclass(frozen=True)
class Column:
    """One setting's results."""

    setting: Setting
    findings: list[tuple[Take, Findings]]
    reference: Setting | None  # what it is compared with
    means: dict[str, Estimate | None]
    comparisons: dict[str, Comparison | None]
    vbench: dict[str, Value]  # empty until VBench has run

    def curves(self) -> dict[str, Curve]:
        """The mean over its videos, which all have the same length."""
        stacks = {key: [found.curves[key] for _, found in self.findings if key in found.curves] for key in CURVES}
        return {key: np.mean(stack, 0) for key, stack in stacks.items() if stack}

    def cell(self, key: str) -> tuple[str, str, str]:
        """The mean, the difference with its interval, and the win rate."""
        mean, comparison = self.means[key], self.comparisons.get(key)
        if mean is None:
            return "n/a", "", ""
        shown = show(key, mean.mean) + (f" (n={mean.videos})" if mean.videos < len(self.findings) else "")
        if comparison is None:
            return shown, "", ""
        style, difference = FIGURES[key].style.lstrip("+"), comparison.difference
        margin = f" \u00b1 {difference.interval[1] - difference.mean:{style}}" if difference.interval else ""
        wins = f"{'wins' if FIGURES[key].better else 'higher in'} {comparison.wins:.0%}"
        return shown, f"{difference.mean:+{style}}{margin}", wins

    def score(self, name: str) -> str:
        """One of VBench's in percent, or the mean of one of our figures."""
        if mean := self.means.get(name):
            return show(name, mean.mean)
        return f"{100 * value:.2f}" if isinstance(value := self.vbench.get(name), float) else "n/a"

    def verdict(self, key: str) -> str:
        comparison = self.comparisons.get(key)
        if comparison is None or not comparison.clear or show(key, abs(comparison.difference.mean)) == show(key, 0):
            return ""
        gain = FIGURES[key].better * comparison.difference.mean
        return "better" if gain > 0 else "worse" if gain < 0 else "differs"


class Results:
    """Of the prompts and seeds that every setting has finished, so that each mean is over the same ones."""

    def __init__(
        self,
        output: Path,
        takes: Sequence[Take],
        method: str,
        models: Mapping[str, str | None],
        paper: Published | None = None,
    ) -> None:
        self._output, self._models, self._paper, self.planned = output, models, paper, len(takes)
        found = [(take, take.findings(method)) for take in takes]
        unfinished = {(take.script, take.seed) for take, findings in found if findings is None}
        self.done = [(take, own) for take, own in found if own and (take.script, take.seed) not in unfinished]
        self._scripts = {script: row for row, script in enumerate(dict.fromkeys(t.script for t, _ in self.done))}
        self._seeds = {seed: col for col, seed in enumerate(dict.fromkeys(t.seed for t, _ in self.done))}
        self._findings = [findings for _, findings in self.done]
        self.keys = measured(self._findings)
        self.columns: list[Column] = []
        self._settings = list({take.setting.digest: take.setting for take, _ in self.done}.values())
        for setting in self._settings:
            self.columns.append(self._column(setting))

    def table(self) -> str:
        rows = [["", *(column.setting.name for column in self.columns)]]
        rows += [[name, *cells] for name, cells in self._made_on().items()]
        for key in self.keys:
            means, *details = zip(*(column.cell(key) for column in self.columns), strict=True)
            rows += [[FIGURES[key].title, *means], *(["", *detail] for detail in details if any(detail))]
        rows += [[f"VBench {name}", *cells] for name, cells in self._vbench().items()]
        rows += [[f"{name}, the paper's", *(its for _, its in cells)] for name, cells in self._beside_paper().items()]
        notes = [printable(self._method()), *([self._paper.text] if self._paper else [])]
        return "\n".join([align(rows), "", *(textwrap.fill(note, 100) for note in notes), footnotes(self._findings)])

    def write(self) -> None:
        summary = {"format": FORMAT, "version": VERSION, "models": self._models, "videos": len(self.done)}
        settings = [self._summary(column) for column in self.columns]
        write_json(self._output / SUMMARY, summary | {"planned": self.planned, "settings": settings})
        self._write_spreadsheet()
        write_page(
            self._output / REPORT,
            "sweep.html",
            columns=self.columns,
            names=[column.setting.name for column in self.columns],
            made_on=self._made_on(),
            paper=self._paper,
            paper_address=ADDRESS,
            beside_paper=self._beside_paper(),
            videos=self._videos(),
            link=self._link,
            figures=self.keys,
            method=self._method(),
            vbench=self._vbench(),
            gaps=gaps(self._findings),
            instruments=self._models,
            plots=plots([column.curves() for column in self.columns]),
            samples=[self._sample(script) for script in list(self._scripts)[:SHOWN_PROMPTS]],
            prompts=len(self._scripts),
        )

    def _column(self, setting: Setting) -> Column:
        own, reference = (
            [(take, found) for take, found in self.done if take.setting is setting],
            self._reference(setting),
        )
        values = {key: self._values(own, key) for key in self.keys}
        comparisons = {
            key: compare(values[key], self._values(reference.findings, key), FIGURES[key].better < 0)
            for key in self.keys
            if reference
        }
        scores = Export(self._output, [take for take, _ in own]).scores()
        vbench = {**aggregates(scores), **scores} if scores else {}
        means = {key: estimate(values[key]) for key in self.keys}
        return Column(setting, own, reference.setting if reference else None, means, comparisons, vbench)

    def _reference(self, setting: Setting) -> Column | None:
        """The first setting of its own length and backbone; failing any other of those, of its length, or of all."""
        others = [other for other in self._settings if other is not setting]
        for shared in (("Length", "Backbone"), ("Length",)):
            peers = {s.digest for s in others if all(s.made_on[key] == setting.made_on[key] for key in shared)}
            if peers:
                return next((column for column in self.columns if column.setting.digest in peers), None)
        return next(iter(self.columns), None)

    def _values(self, findings: Sequence[tuple[Take, Findings]], key: str) -> np.ndarray:
        values = np.full((len(self._scripts), len(self._seeds)), np.nan)
        for take, found in findings:
            if not isinstance(value := found.figures[key], Missing):
                values[self._scripts[take.script], self._seeds[take.seed]] = value
        return values

    def _method(self) -> str:
        prompts, seeds, each = len(self._scripts), len(self._seeds), len(self.columns[0].findings)
        text = f"Prompts: {prompts}. Seeds: {seeds}. Videos in each mean: {each}, unless it gives its own n."
        if len(self.done) < self.planned:
            text = f"Unfinished: {len(self.done)} of {self.planned} videos count so far. {text}"
        if references := dict.fromkeys(f"'{c.reference.name}'" for c in self.columns if c.reference):
            over = "prompts and seeds" if min(prompts, seeds) > 1 else "prompts, for this seed only"
            text += (
                f" Under a mean: the paired difference from {' or '.join(references)} with its 95% interval over "
                f"{over if prompts > 1 else 'seeds'}, and the share of pairs won."
            )
        return text

    def _vbench(self) -> dict[str, list[str]]:
        rows = {}
        for name in ("total", "quality", "semantic", *DIMENSIONS):
            if any(name in column.vbench for column in self.columns):
                rows[name.replace("_", " ")] = [column.score(name) for column in self.columns]
        return rows

    def _made_on(self) -> dict[str, list[str]]:
        facts = [column.setting.made_on for column in self.columns]
        return {name: [own[name] for own in facts] for name in facts[0]}

    def _published(self, column: Column) -> Mapping[str, float]:
        return self._paper.scores.get(column.setting.name, {}) if self._paper else {}

    def _beside_paper(self) -> dict[str, list[tuple[str, str]]]:
        """For each figure that the paper gives, ours and its in every column."""
        rows = {}
        for key in dict.fromkeys(key for column in self.columns for key in self._published(column)):
            name = FIGURES[key].label if key in FIGURES else f"VBench {key.replace('_', ' ')}"
            rows[name] = [(c.score(key), str(self._published(c).get(key, "n/a"))) for c in self.columns]
        return rows

    def _videos(self) -> dict[Script, list[list[Take]]]:
        """Under each prompt, every setting's seeds."""
        videos: dict[Script, list[list[Take]]] = {script: [[] for _ in self.columns] for script in self._scripts}
        for place, column in enumerate(self.columns):
            for take, _ in column.findings:
                videos[take.script][place].append(take)
        return videos

    def _link(self, take: Take) -> str:
        """Relative, so that the folder can be moved."""
        return take.video.relative_to(self._output).as_posix()

    def _sample(self, script: Script) -> list[tuple[Take, Image.Image]]:
        """The stills of a prompt's first seed, in every setting."""
        takes = [next(take for take, _ in column.findings if take.script == script) for column in self.columns]
        strips = []
        for take in takes:
            with Image.open(take.strip) as strip:
                strips.append(strip.copy())
        return list(zip(takes, strips, strict=True))

    def _summary(self, column: Column) -> dict[str, Any]:
        figures = {}
        for key, figure in FIGURES.items():
            mean, comparison = column.means.get(key), column.comparisons.get(key)
            entry = asdict(mean) if mean else {"mean": None, **asdict(column.findings[0][1].figures[key])}  # type: ignore[arg-type]
            figures[key] = entry | (asdict(comparison) if comparison else {}) | {"approximates": figure.approximates}
        video, published = column.setting.video, self._published(column)
        return {
            "name": column.setting.name,
            "flags": column.setting.flags,
            "backbone": video.backbone.name,
            "size": video.size,
            "frames": video.frames,
            "paper": {"source": CREDIT, "figures": published} if published else None,
            "compared_with": column.reference.name if column.reference else None,
            "figures": figures,
            "vbench": {
                name: {"value": None, **asdict(value)} if isinstance(value, Missing) else {"value": value}
                for name, value in column.vbench.items()
            },
        }

    def _write_spreadsheet(self) -> None:
        with atomic(self._output / SPREADSHEET) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
            sheet = csv.writer(file)
            sheet.writerow(["setting", "prompt", "seed", "video", *FIGURES])
            for take, found in self.done:
                figures = ["" if isinstance(value, Missing) else value for value in found.figures.values()]
                texts = _inert(take.setting.name), _inert(take.script.text)
                sheet.writerow([*texts, take.seed, self._link(take), *figures])


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
