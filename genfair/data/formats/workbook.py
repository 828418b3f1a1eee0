"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils.escape import unescape

from genfair.data.formats.sheet import HEAD_ROWS, Sheet, find_header, from_rows
from genfair.errors import InputError

EXCEL_MAX_ROWS = 1_048_576
EXCEL_MAX_CHARACTERS = 32_767
_ZERO_PADDED = re.compile("00+")


def read_workbook(name: str, file: IO[bytes], expected: Sequence[str]) -> Sheet:
    """The visible sheet whose header has the most known names."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheet = _choose_sheet(name, book, expected)
            rows = _rows(sheet)
            head = list(islice(rows, HEAD_ROWS))
            if not head:
                return Sheet(name)
            position, _ = find_header(head, expected)
            header = head[position]
            below = enumerate(chain(head[position + 1 :], rows), position + 2)
            # A workbook stores no empty cells at the end of a row.
            width = max(map(len, head))
            header, padding = header + [None] * (width - len(header)), [None] * width
            return from_rows(name, header, ((n, n, cells + padding[len(cells) :]) for n, cells in below))


def _choose_sheet(name: str, book: Any, expected: Sequence[str]) -> Any:
    scored = []
    for sheet in book.worksheets:
        head = list(islice(_rows(sheet), HEAD_ROWS))
        if sheet.sheet_state == "visible" and any(map(any, head)):
            scored.append((find_header(head, expected)[1], sheet))
    most = max((known for known, _ in scored), default=0)
    best = [sheet for known, sheet in scored if known == most]
    if len(best) > 1 and most:
        raise InputError(f"{name} has {len(best)} sheets that could be the table. Save each as its own file.")
    return best[0] if best else book.worksheets[0]


def _rows(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some writers record a size that would cut the table short.
    return ([_value(cell) for cell in row] for row in sheet.iter_rows())


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    if type(value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))  # an id, shown as 00042
    return value


def write_workbook(name: str, path: Path, rows: Iterable[Sequence[Any]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    try:
        for number, row in enumerate(rows, 1):
            too_long = any(isinstance(value, str) and len(value) > EXCEL_MAX_CHARACTERS for value in row)
            if too_long or number > EXCEL_MAX_ROWS:
                raise InputError(
                    f"{name}, row {number} does not fit: a workbook holds {EXCEL_MAX_ROWS:,} rows, and "
                    f"{EXCEL_MAX_CHARACTERS:,} characters a cell. Write a .csv or .parquet file instead."
                )
            sheet.append([_text_cell(sheet, value) if isinstance(value, str) else value for value in row])
    finally:
        book.save(path)  # The only call that also removes openpyxl's temporary copy of the rows.


def _text_cell(sheet: Any, text: str) -> Any:
    # XML cannot hold control characters, so the format spells them _x000C_.
    literal = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text)
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", literal))
    cell.data_type = "s"  # Otherwise text that starts with "=" is stored as a formula.
    return cell
