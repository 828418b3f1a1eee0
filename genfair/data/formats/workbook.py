"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from genfair.data import limits, names
from genfair.data.cells import as_text
from genfair.data.formats.raw_table import HEAD_ROWS, RawTable, find_header, from_rows
from genfair.errors import InputError
from genfair.progress import log

EXCEL_MAX_ROWS = 1_048_576
EXCEL_MAX_CHARACTERS = 32_767
_ZERO_PADDED = re.compile("00+")
_BLOCK_BYTES = 1 << 20


def read_workbook(name: str, file: IO[bytes], expected: Sequence[str]) -> RawTable:
    _refuse_endless_text(name, file)
    with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles and extensions.
        sheet = _choose_sheet(name, openpyxl.load_workbook(file, read_only=True, data_only=True), expected)
        cells = list(sheet.rows)
        _refuse_uncomputed(name, file, sheet.title, cells)
    # A workbook stores no empty cells at the end of a row.
    width = max(map(len, cells[:HEAD_ROWS]), default=0)
    rows = [[*map(_value, row), *[None] * (width - len(row))] for row in cells] or [[]]
    position, _ = find_header(rows[:HEAD_ROWS], expected)
    numbered = [(number, number, row) for number, row in enumerate(rows, 1)]
    return from_rows(name, rows[position], numbered[position + 1 :])


def _refuse_endless_text(name: str, file: IO[bytes]) -> None:
    """openpyxl would unpack a cell of any size. In XML, text runs from one tag to the next."""
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.file_size > limits.MAX_LINE_CHARACTERS:
                length = 0
                with archive.open(member) as content:
                    while block := content.read(_BLOCK_BYTES):
                        length = 0 if b"<" in block else length + len(block)
                        if length > limits.MAX_LINE_CHARACTERS:
                            raise limits.cell_too_long(f"{name}: a cell")


def _choose_sheet(name: str, book: Any, expected: Sequence[str]) -> Any:
    """The one visible sheet with the most expected columns, or failing that with any usual ones."""
    fits = {}
    for index, sheet in enumerate(book.worksheets):
        sheet.reset_dimensions()  # Some writers record a size that would cut the table short.
        head = [list(map(_value, row)) for row in islice(sheet.rows, HEAD_ROWS)]
        if sheet.sheet_state == "visible" and any(map(any, head)):
            position, known = find_header(head, expected)
            fits[index] = (len(names.keys(map(as_text, head[position])) & names.keys(expected)), known > 0)
    best = [index for index, fit in fits.items() if fit == max(fits.values())] or [0]
    if len(best) > 1:
        raise InputError(f"{name} has {len(best)} sheets that could be the table. Save each as its own file.")
    if len(fits) > 1:
        log.info("%s: reading sheet %d of %d.", name, best[0] + 1, len(book.worksheets))
    return book.worksheets[best[0]]


def _refuse_uncomputed(name: str, file: IO[bytes], title: str, cells: Iterable[Sequence[Any]]) -> None:
    """pandas stores a text that starts with "=" as a formula with no result, which would read as empty."""
    stored = (cell for cell in chain.from_iterable(cells) if cell is not EMPTY_CELL)
    if valueless := {cell.coordinate for cell in stored if cell.value is None and cell.data_type == "n"}:
        formulas = openpyxl.load_workbook(file, read_only=True)[title]
        formulas.reset_dimensions()
        for cell in chain.from_iterable(formulas.rows):
            if cell.data_type == "f" and cell.coordinate in valueless:
                raise InputError(
                    f"{name}, row {cell.row}: column {cell.column} is a formula that was never computed. "
                    "Open and save the workbook or, if it is text that starts with '=', export it as CSV."
                )


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    if type(value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))  # an id, shown as 00042
    return value


def is_excel_date(value: Any) -> bool:
    """Whether a cell holds this date or time unchanged. Excel knows no zones, and starts in 1900."""
    is_in_range = isinstance(value, time) or (isinstance(value, datetime) and value.year > 1900)
    return is_in_range and value.tzinfo is None and not value.microsecond


def write_workbook(name: str, path: Path, rows: Iterable[Sequence[Any]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.sheet_format.defaultColWidth = 20  # In a narrower column, a date with its time shows as ####.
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
