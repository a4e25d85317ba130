"""Reports: one HTML file each, with its images inside it and no script."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from ..paths import atomic
from .figures import FIGURES, show
from .measure import Evaluation
from .plots import colour, plots
from .table import APPROXIMATION, gaps, measured


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template from the folder `pages`. Every value is escaped."""
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("pages")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals.update(FIGURES=FIGURES, APPROXIMATION=APPROXIMATION, colour=colour, show=show, embed=_embed)
    with atomic(path) as scratch:
        scratch.write_text(pages.get_template(template).render(values), encoding="utf-8", errors="replace")


def write_report(path: Path, evaluations: Sequence[Evaluation], instruments: Mapping[str, str | None]) -> None:
    findings = [evaluation.findings for evaluation in evaluations]
    write_page(
        path,
        "evaluation.html",
        videos=evaluations,
        names=[evaluation.name for evaluation in evaluations],
        figures=measured(findings),
        gaps=gaps(findings),
        plots=plots([found.curves for found in findings]),
        instruments=instruments,
    )


def _embed(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
