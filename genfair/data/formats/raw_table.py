"""What every reader returns, and how rows of cells become it."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from genfair.data import names
from genfair.data.cells import as_text
from genfair.data.limits import MAX_CELL_CHARACTERS, MAX_COLUMNS, cell_too_long, check_size, rows_within_limit
from genfair.errors import InputError
from genfair.progress import warn

# How far down a header may stand.
HEAD_ROWS = 50
# Excel may pad a row with blank cells up to its last column.
_WIDEST_SHEET = 16_384

_Row = tuple[int, int, Sequence[Any]]


class RawTable(NamedTuple):
    """Columns of cells, with the row of the file and the line on which each record starts."""

    columns: dict[str, Sequence[Any]]
    rows: Sequence[int]
    lines: Sequence[int]


def from_texts(name: str, lines: Iterable[str]) -> RawTable:
    """One column, for a file that holds a text a line and no header."""
    texts: list[str] = []
    for number, text in enumerate(lines, 1):
        check_size(name, number, 1)
        if len(text) > MAX_CELL_CHARACTERS:
            raise cell_too_long(f"{name}, row {number}")
        texts.append(text)
    numbers = range(1, len(texts) + 1)
    return RawTable({names.TEXT: texts}, numbers, numbers)


def find_header(head: Sequence[Sequence[Any]], expected: Sequence[str]) -> tuple[int, int]:
    """The header's position among a file's first rows, and how many known names it holds.

    Without a known name it is the first row that is not empty.
    """
    wanted = names.keys(expected)
    best = None
    most_known = most_wanted = widest_above = 0
    for position, row in enumerate(head):
        cells = names.keys(map(as_text, row[:MAX_COLUMNS])) - {""}
        if best is None and cells:
            best = position
        known = len(cells & (wanted | names.COMMON))
        # A row no wider than those above is usually data, even if a cell reads "Findings".
        if known > most_known and (len(cells) > widest_above or len(cells & wanted) > most_wanted):
            best, most_known, most_wanted = position, known, len(cells & wanted)
        widest_above = max(widest_above, len(cells))
    return best or 0, most_known


def from_rows(name: str, header: Sequence[Any], rows: Iterable[_Row]) -> RawTable:
    """The table under `header`, from (row, line, cells), without empty rows and repeats of the header."""
    check_size(name, 0, len(header))
    titles = [" ".join(as_text(cell).replace("\ufeff", "").split()) for cell in header]
    fitted = (_fit(name, row, len(header)) for row in rows)
    kept = rows_within_limit(name, (row for row in fitted if _holds_data(row[2], header)))
    if short := [place(name, row, line) for row, line, cells in kept if any(titles[len(cells) :])]:
        warn("%s has fewer cells than the header (%d such rows). The rest are empty.", short[0], len(short))
    columns: dict[str, Sequence[Any]] = {}
    transposed = zip_longest(titles, *(cells for _, _, cells in kept), fillvalue="")
    for number, (title, *column) in enumerate(transposed, 1):
        if columns.get(title, column) != column:
            raise InputError(
                f"{name}: columns {titles.index(title) + 1} and {number} have the same name. "
                "Rename one or, if the file has no header row, add one."
            )
        if title or not _is_blank(column):
            columns[title or f"column {number}"] = column
    return RawTable(columns, [row for row, _, _ in kept], [line for _, line, _ in kept])


def place(name: str, row: int, line: int) -> str:
    """A spreadsheet counts rows and a text editor lines. They differ below a cell of several lines."""
    return f"{name}, row {row}" if row == line else f"{name}, row {row} (line {line})"


def _fit(name: str, row: _Row, width: int) -> _Row:
    """The row without blank cells past the header's, which would widen every other row too."""
    number, line, cells = row
    if len(cells) <= width:
        return row
    if len(cells) > _WIDEST_SHEET:
        check_size(place(name, number, line), 0, len(cells))
    if not _is_blank(cells[width:]):
        raise InputError(
            f"{place(name, number, line)} has {len(cells)} cells, but the header has {width}. "
            'Put "quotes" around any cell that holds the separator, and give every column a name.'
        )
    return number, line, [] if _is_blank(cells) else cells[:width]


def _holds_data(cells: Sequence[Any], header: Sequence[Any]) -> bool:
    if len(header) == 1:
        # In a table of one column, a quoted empty cell is an empty text, not a blank line.
        return cells == [""] or not _is_blank(cells)
    return cells != header and not _is_blank(cells)


def _is_blank(cells: Iterable[Any]) -> bool:
    return not any(cell is not None and str(cell).strip() for cell in cells)
