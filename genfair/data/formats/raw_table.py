"""What every reader returns, and how rows of cells become it."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from genfair.data import names
from genfair.data.cells import as_text
from genfair.data.limits import check_size
from genfair.errors import InputError
from genfair.progress import warn

# How far down a header may stand.
HEAD_ROWS = 50


@dataclass
class RawTable:
    """Columns of cells, with the row of the file and the line on which each record starts."""

    name: str
    columns: dict[str, list[Any]] = field(default_factory=dict)
    rows: "array[int]" = field(default_factory=lambda: array("q"))
    lines: "array[int]" = field(default_factory=lambda: array("q"))

    def add_row(self, row: int, line: int) -> None:
        self.rows.append(row)
        self.lines.append(line)
        check_size(self.name, len(self.rows), len(self.columns))


def from_texts(name: str, texts: Iterable[Any]) -> RawTable:
    """One column, for a file that holds a text a row and no header."""
    raw = RawTable(name, {names.TEXT: []})
    for row, text in enumerate(texts, 1):
        raw.columns[names.TEXT].append(text)
        raw.add_row(row, row)
    return raw


def find_header(head: Sequence[Sequence[Any]], expected: Sequence[str]) -> tuple[int, int]:
    """The header's position among a file's first rows, and how many known names it holds.

    Without a known name it is the first row that is not empty.
    """
    wanted = names.keys(expected)
    best = None
    most_known = most_wanted = widest_above = 0
    for position, row in enumerate(head):
        cells = names.keys(map(as_text, row)) - {""}
        if best is None and cells:
            best = position
        known = len(cells & (wanted | names.COMMON))
        # A row no wider than those above is usually data, even if a cell reads "Findings".
        if known > most_known and (len(cells) > widest_above or len(cells & wanted) > most_wanted):
            best, most_known, most_wanted = position, known, len(cells & wanted)
        widest_above = max(widest_above, len(cells))
    return best or 0, most_known


def from_rows(name: str, header: Sequence[Any], rows: Iterable[tuple[int, int, Sequence[Any]]]) -> RawTable:
    """The table under `header`, from (row, line, cells), without empty rows and repeats of the header."""
    titles = [" ".join(as_text(cell).replace("\ufeff", "").split()) for cell in header]
    check_size(name, 0, len(titles))
    width = len(titles)
    named_width = max((number for number, title in enumerate(titles, 1) if title), default=0)
    raw = RawTable(name)
    columns: list[list[Any]] = [[] for _ in titles]
    short = []
    for row, line, cells in rows:
        # In a table of one column, a quoted empty cell is an empty text, not a blank line.
        if (_is_blank(cells) and not (width == 1 and cells == [""])) or (width > 1 and cells == header):
            continue
        if len(cells) > width and not _is_blank(cells[width:]):
            raise InputError(
                f"{place(name, row, line)} has {len(cells)} cells, but the header has {width}. "
                'Put "quotes" around any cell that holds the separator, and give every column a name.'
            )
        if len(cells) < width:
            if len(cells) < named_width:
                short.append((row, line))
            cells = [*cells, *[""] * (width - len(cells))]
        for column, cell in zip(columns, cells, strict=False):
            column.append(cell)
        raw.add_row(row, line)
    if short:
        warn(
            "%s has fewer cells than the header (%d such rows). The missing cells are read as empty.",
            place(name, *short[0]),
            len(short),
        )
    raw.columns = _by_title(name, titles, columns)
    return raw


def place(name: str, row: int, line: int) -> str:
    """A spreadsheet counts rows and a text editor lines. They differ below a cell of several lines."""
    return f"{name}, row {row}" if row == line else f"{name}, row {row} (line {line})"


def _is_blank(cells: Iterable[Any]) -> bool:
    for cell in cells:  # noqa: SIM110 (a generator for each row is three times slower)
        if cell is not None and (not isinstance(cell, str) or cell.strip()):
            return False
    return True


def _by_title(name: str, titles: Sequence[str], columns: Sequence[list[Any]]) -> dict[str, list[Any]]:
    named: dict[str, list[Any]] = {}
    for number, (title, column) in enumerate(zip(titles, columns, strict=True), 1):
        if title in named and named[title] != column:
            raise InputError(
                f"{name}: columns {titles.index(title) + 1} and {number} have the same name. "
                "Rename one or, if the file has no header row, add one."
            )
        if title or not _is_blank(column):
            named[title or f"column {number}"] = column
    return named
