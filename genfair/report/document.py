"""What a report is made of. The page, the terminal, Markdown and LaTeX all draw these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

Tone = Literal["bad", "good", "caution", "neutral"]

TONES: dict[str, Tone] = {
    "gap": "bad",
    "equivalent": "good",
    "inconclusive": "neutral",
    "fairer": "good",
    "narrowed": "good",
    "levelled_down": "caution",
    "less_fair": "bad",
    "pass": "good",
    "fail": "bad",
}
MOST_COLUMNS = 5


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # An interval or a count, in smaller type.
    tone: Tone | None = None
    shade: float | None = None  # From 0 to 1, in a grid.


@dataclass(frozen=True)
class Estimate:
    """One line of a forest plot."""

    value: float
    ci: Sequence[float]
    tone: Tone
    adjusted: bool = False


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell | str]
    estimate: Estimate | None = None

    @property
    def continues(self) -> bool:
        """Whether the row belongs under the label of the one above."""
        return self.cells[0] == ""

    def __iter__(self) -> Iterator[Cell]:
        return (Cell(cell) if isinstance(cell, str) else cell for cell in self.cells)


@dataclass(frozen=True)
class Sheet:
    """A table. Its first `labels` columns are words. If its rows have estimates, the page plots them."""

    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    note: str = ""
    labels: int = 1
    margin: float | None = None  # Shaded on both sides of zero in the plot.
    sides: tuple[str, str] = ("", "")  # What the left and the right of zero mean.

    @property
    def is_grid(self) -> bool:
        return any(cell.shade is not None for row in self.rows for cell in row)

    def split(self, most: int = MOST_COLUMNS) -> list["Sheet"]:
        """Sheets of about equal width that each repeat the labels, and fit on paper."""
        figures = len(self.header) - self.labels
        pieces = max(-(-figures // most), 1)
        width = max(-(-figures // pieces), 1)
        sheets = []
        for piece in range(pieces):
            columns = slice(self.labels + piece * width, self.labels + (piece + 1) * width)
            sheets.append(
                Sheet(
                    f"{self.title} ({piece + 1} of {pieces})" if pieces > 1 else self.title,
                    [*self.header[: self.labels], *self.header[columns]],
                    [Row([*row.cells[: self.labels], *row.cells[columns]]) for row in self.rows],
                    self.note,
                    self.labels,
                )
            )
        return sheets


@dataclass(frozen=True)
class Point:
    label: str
    x: float
    y: float
    tone: Tone = "neutral"
    x_ci: Sequence[float] | None = None
    y_ci: Sequence[float] | None = None


@dataclass(frozen=True)
class Chart:
    """Points on two axes, which the page alone draws. With `steps`, a curve over those named values of x."""

    title: str
    x_title: str
    y_title: str
    points: Sequence[Point]
    steps: Sequence[tuple[float, str]] = ()


@dataclass(frozen=True)
class Statement:
    """One verdict, for the metrics that share it. `detail` backs up the `claim`."""

    label: str
    tone: Tone
    claim: str
    detail: str = ""


@dataclass(frozen=True)
class Finding:
    """All that is to be said of one attribute."""

    title: str
    statements: Sequence[Statement]
    note: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    intro: str = ""
    sheets: Sequence[Sheet] = ()
    facts: Sequence[tuple[str, str]] = ()
    charts: Sequence[Chart] = ()
    folded: bool = False  # Its tables are for looking up, and open on a click.


@dataclass(frozen=True)
class Document:
    kind: str
    title: str
    subtitle: str
    findings: Sequence[Finding]
    warnings: Sequence[str]
    failed_gates: Sequence[str]
    brief: Sequence[Sheet]  # The few tables that the terminal shows.
    footnote: str
    protocol: str  # The labeler and its reading of uncertain, if there are CheXpert figures.
    sections: list[Section] = field(default_factory=list)


def verdict_cell(verdict: str, note: str = "") -> Cell:
    return Cell(verdict.replace("_", " "), note, TONES[verdict])
