"""Whether a file whose suffix names no format holds JSON, a table or one text a line.

A model can write any line, so no single line decides: most of the sample must agree.
"""

import csv
import re
from collections.abc import Sequence

from genfair.data.formats.delimited import find_layout
from genfair.data.formats.raw_table import HEAD_ROWS
from genfair.errors import InputError

TEXT_SUFFIX = ".lines"
IF_TEXTS = f"If the file holds one text a line, end its name in {TEXT_SUFFIX}."

_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"')
_LINE_OF_JSON = re.compile(r'[\s\ufeff]*(?:[\[\]{}",]|(?:-?\d[\d.eE+-]*|true|false|null|NaN),?\s*$)')


def is_json(sample: Sequence[str]) -> bool:
    lines = [line[:100] for line in sample if not line.isspace()]
    return bool(_STARTS_AS_JSON.match("".join(lines))) and _most(list(map(_LINE_OF_JSON.match, lines)))


def is_table(name: str, sample: Sequence[str], expected: Sequence[str]) -> bool:
    """Whether there is a header of two known names or more, and the lines below it are its rows."""
    separator, header_row, known = find_layout(sample[:HEAD_ROWS], expected)
    if known < 2:
        return False
    rows = list(csv.reader(sample, delimiter=separator))
    trimmed_rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
    title, body = (list(filter(None, part)) for part in (rows[:header_row], rows[header_row + 1 :]))
    # Prose has a space after each comma or semicolon, and an exported table has none.
    is_exported = _most([any(not cell.startswith(" ") for cell in row[1:]) for row in body])
    widths = {len(row) for row in trimmed_rows[header_row:] if row}
    is_rectangular = len(widths) == 1 and len(body) > len(title)
    if (is_exported and len(body) >= len(title)) or (is_rectangular and not title):
        return True
    if is_exported or is_rectangular:
        raise InputError(
            f"{name}, row {header_row + 1} could be the header of a table, or one text among others. "
            f"If the file is a table, end its name in .csv. {IF_TEXTS}"
        )
    return False


def _most(flags: Sequence[object]) -> bool:
    return sum(map(bool, flags)) > len(flags) / 2
