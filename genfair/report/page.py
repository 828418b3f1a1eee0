"""A document as one HTML file that needs no script, font or network."""

from dataclasses import dataclass
from functools import cache
from typing import Self

from jinja2 import Environment, PackageLoader, StrictUndefined

from genfair.report.charts import ChartLayout, round_ticks
from genfair.report.document import Document, Sheet
from genfair.report.exports import signature

_PADDING = 6  # Percent of a plot's width that stays clear on each side, for the labels of its ends.


@dataclass(frozen=True)
class Axis:
    """The scale of a forest plot. It holds zero, the band and every interval."""

    low: float
    high: float
    ticks: list[float]

    @classmethod
    def of(cls, sheet: Sheet) -> Self | None:
        estimates = [row.estimate for row in sheet.rows if row.estimate]
        if not estimates:
            return None
        values = [value for each in estimates for value in (each.value, *each.ci)]
        # Both sides of zero are labelled, so each keeps some room.
        least = max(max(map(abs, values)) / 2, sheet.band or 0) or 0.01
        low, high = min(*values, -least), max(*values, least)
        return cls(low, high, round_ticks(low, high))

    def at(self, value: float) -> str:
        return f"{_PADDING + self._share(value - self.low):.2f}%"

    def width(self, length: float) -> str:
        return f"{self._share(length):.2f}%"

    def _share(self, length: float) -> float:
        return (100 - 2 * _PADDING) * length / (self.high - self.low)


def page(document: Document) -> str:
    return (
        _templates().get_template("page.html").render(document=document, signature=signature(document.kind))
    )


def fragment(document: Document) -> str:
    """The same, for a notebook. Its styles apply to nothing outside it."""
    return _templates().get_template("report.html").render(document=document)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("genfair.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["axis_of"] = Axis.of
    environment.globals["layout_of"] = ChartLayout
    return environment
