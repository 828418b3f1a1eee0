"""CSV and TSV, with any of the usual separators."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from genfair.data import limits, names
from genfair.data.cells import unescape_formula
from genfair.data.formats.bounded_text import BoundedText
from genfair.data.formats.raw_table import HEAD_ROWS, RawTable, find_header, from_rows, place
from genfair.errors import InputError
from genfair.progress import warn

SEPARATORS = ",\t;|"


def read_delimited(text: BoundedText, expected: Sequence[str]) -> RawTable:
    name, head = text.name, text.sample[:HEAD_ROWS]
    separator, header_row, known = find_layout(head, expected)
    rows = _rows(name, text.lines(), separator)
    number, line, header = next(islice(rows, header_row, None), (1, 1, []))
    title = "".join(head[: line - 1])
    if len(header) == 1 and not known and not names.could_be_name(header[0]):
        return from_rows(name, [names.TEXT], chain([(number, line, header)], rows))
    if len(header) == 1 and title.strip():
        # With one column, nothing tells a title from the first texts of a file without a header.
        warn("%s is read as the header, so the rows above it are left out.", place(name, number, line))
    if len(header) > 1 or "```" in title:
        # A table pasted from Markdown ends in a fence. The opening one was skipped as a title.
        rows = (row for row in rows if row[2] != ["```"])
    return from_rows(name, header, rows)


def find_layout(head: Sequence[str], expected: Sequence[str]) -> tuple[str, int, int]:
    """The separator that best shows a header, that header's position, and its number of known names."""
    csv.field_size_limit(2**31 - 1)  # Under the wrong separator, a whole line is one cell.
    layouts = []
    for separator in SEPARATORS:
        rows = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
        position, known = find_header(rows, expected)
        widths = [len(row) for row in rows[position:] if row] or [0]
        # The last row of `head` may be cut short.
        is_even = len(set(widths[:-1] if len(head) == HEAD_ROWS else widths)) <= 1
        if widths[0] > 1 or separator == ",":
            layouts.append((known, is_even, widths[0], separator, position))
    known, _, _, separator, position = max(layouts, key=lambda layout: layout[:3])
    return separator, position, known


def _rows(name: str, lines: Iterable[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    row, line, characters = 1, 1, 0

    def counted() -> Iterator[str]:
        """Quoted cells let one row run over any number of lines."""
        nonlocal characters
        for text in lines:
            characters += len(text)
            if characters > limits.MAX_LINE_CHARACTERS:
                raise limits.row_too_long(place(name, row, line))
            yield text

    # An escaped formula has one character more than its text.
    csv.field_size_limit(limits.MAX_CELL_CHARACTERS + 1)
    reader = csv.reader(counted(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield row, line, [unescape_formula(cell) if cell[:1] in "'=" else cell for cell in cells]
            row, line, characters = row + 1, reader.line_num + 1, 0
    except csv.Error as error:
        if "field limit" in str(error):
            too_long = limits.cell_too_long(f"{place(name, row, line)}: a cell")
            raise InputError(f"{too_long} Or close the quote that is open in it.") from None
        raise InputError(
            f"{place(name, row, line)} has a quote that is not closed where its cell ends. Put quotes around "
            'the whole cell and double those inside it (""), or check that the file is not cut short.'
        ) from None
