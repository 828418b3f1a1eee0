"""CSV and TSV, with any of the usual separators."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from genfair.data import names
from genfair.data.cells import unescape_formula
from genfair.data.formats.raw_table import HEAD_ROWS, RawTable, find_header, from_rows, place
from genfair.errors import InputError
from genfair.progress import warn

SEPARATORS = ",\t;|"


def read_delimited(name: str, lines: Iterator[str], expected: Sequence[str]) -> RawTable:
    head = list(islice(lines, HEAD_ROWS))
    separator, header_row, known = find_layout(head, expected)
    rows = _rows(name, chain(head, lines), separator)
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
    csv.field_size_limit(2**31 - 1)  # `read_table` refuses a long cell, and names its row and column.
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
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    row = line = 1
    try:
        for cells in reader:
            yield row, line, [unescape_formula(cell) if cell[:1] in "'=" else cell for cell in cells]
            row, line = row + 1, reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{place(name, row, line)} has a quote that is not closed where its cell ends. Put quotes around "
            'the whole cell and double those inside it (""), or check that the file is not cut short.'
        ) from None
