"""What a report is made of. The page, the terminal, Markdown and LaTeX all draw these."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

Tone = Literal["bad", "good", "caution", "neutral"]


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
    secondary: bool = False  # It qualifies the line above, and is drawn lighter.


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    estimate: Estimate | None = None


@dataclass(frozen=True)
class Sheet:
    """A table. Its first `labels` columns are words. If its rows have estimates, the page plots them."""

    title: str
    header: Sequence[str]
    note: str = ""
    labels: int = 1
    max_figures: int | None = None  # With more columns of figures than this, it is drawn in pieces.
    band: float | None = None  # Shaded on both sides of zero in the plot.
    sides: tuple[str, str] = ("", "")  # What the left and the right of zero mean.
    rows: list[Row] = field(default_factory=list)

    def add_row(self, *cells: Cell | str, estimate: Estimate | None = None) -> None:
        """A first label that repeats the one above is left blank."""
        row = [Cell(cell) if isinstance(cell, str) else cell for cell in cells]
        if row[0] == next((above.cells[0] for above in reversed(self.rows) if above.cells[0].text), None):
            row[0] = Cell("")
        self.rows.append(Row(row, estimate))

    @property
    def is_grid(self) -> bool:
        return any(cell.shade is not None for row in self.rows for cell in row.cells)

    def mentions(self, term: str) -> bool:
        texts = [self.title, *self.header, *(cell.text for row in self.rows for cell in row.cells)]
        return any(term in text for text in texts)

    def pieces(self) -> list[Self]:
        """The sheets to draw: of about equal width, each with the labels, and with no empty column."""
        if not self.rows:
            return []
        figures = range(self.labels, len(self.header))
        filled = [column for column in figures if any(row.cells[column].text for row in self.rows)]
        count, pieces = math.ceil(len(filled) / self.max_figures) if self.max_figures else 1, []
        for index in range(count):
            width = math.ceil(len(filled) / count)
            columns = [*range(self.labels), *filled[index * width : (index + 1) * width]]
            title = f"{self.title} ({index + 1} of {count})" if count > 1 else self.title
            rows = [Row([row.cells[column] for column in columns], row.estimate) for row in self.rows]
            pieces.append(replace(self, title=title, header=[self.header[at] for at in columns], rows=rows))
        return pieces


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
    """A claim under a short label. `detail` backs it up."""

    label: str
    tone: Tone
    claim: str
    detail: str = ""


@dataclass(frozen=True)
class Finding:
    """The statements on one subject."""

    title: str
    statements: Sequence[Statement]
    note: str = ""


@dataclass
class Section:
    title: str
    intro: str = ""
    sheets: Sequence[Sheet] = ()
    facts: Sequence[tuple[str, str]] = ()
    charts: Sequence[Chart] = ()
    folded: bool = False  # Its tables are for looking up, and open on a click.

    def __post_init__(self) -> None:
        self.sheets = [piece for sheet in self.sheets for piece in sheet.pieces()]


@dataclass
class Document:
    """Empty tables and sections are left out, so a view need not check for them."""

    kind: str
    title: str
    subtitle: str
    findings: Sequence[Finding]
    warnings: Sequence[str]
    failed_gates: Sequence[str]
    brief: Sequence[Sheet]  # The few tables that the terminal shows.
    footnote: str  # What the terminal says under them.
    notes: Mapping[str, str]  # By term, a note that goes wherever a table mentions that term.
    sections: Sequence[Section]

    def __post_init__(self) -> None:
        self.sections = [each for each in self.sections if each.sheets or each.facts or each.charts]

    def notes_on(self, *sheets: Sheet) -> list[str]:
        return [
            note
            for term, note in self.notes.items()
            if any(sheet.mentions(term) and note not in sheet.note for sheet in sheets)
        ]
