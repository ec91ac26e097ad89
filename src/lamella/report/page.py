"""The report: one HTML file that needs nothing else."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import jinja2
from matplotlib.axes import Axes

from lamella.diagnosis.finding import Finding
from lamella.report.style import rendered


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    draw: Callable[[Axes], object]

    @property
    def address(self) -> str:
        svg = rendered(lambda figure: self.draw(figure.subplots()), (4.9, 3.4), "svg")
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass
class Page:
    title: str
    summary: str
    facts: list[str]  # what is predicted, from which rows, and how it was validated
    verdicts: list[str]  # how good it is, in plain sentences
    results: Grid
    results_note: str
    findings: Sequence[Finding]
    network: str
    repeat: str
    settings: Grid
    columns: Grid | None = None
    learning: list[Plot] = field(default_factory=list)
    predictions: list[Plot] = field(default_factory=list)
    rows_note: str = ""
    decisions: Grid | None = None
    decisions_note: str = ""
    drivers: Grid | None = None
    driver_plots: list[Plot] = field(default_factory=list)
    ranking: list[str] = field(default_factory=list)  # the columns, from the one that counts most
    segments: Grid | None = None
    failure_plots: list[Plot] = field(default_factory=list)
    mistakes: Grid | None = None

    def html(self) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("lamella.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
        )
        return templates.get_template("page.html").render(page=self)
