"""The sizes past which input is refused. Each lies well above real use."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TextIO, TypeVar

from genfair.errors import InputError

T = TypeVar("T")

MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_CELL_DEPTH = 32
# One line may hold a whole JSON document, such as MIMIC-CXR's annotation.json.
MAX_LINE_CHARACTERS = 300_000_000
MAX_GROUPS = 64
MAX_LABEL_CHARACTERS = 100


def check_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows, which is the limit. Use a sample of them.")
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Give each example a row, and keep the columns that you need."
        )


def lines_within_limit(name: str, file: TextIO) -> Iterator[str]:
    """A file's lines. One that is too long is read only as far as the limit."""
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}, line {number} has more than {MAX_LINE_CHARACTERS:,} characters, which is the "
                "limit. Give each example a line of its own."
            )
        yield line


def is_too_deep(cell: object, depth: int = MAX_CELL_DEPTH) -> bool:
    if not isinstance(cell, list | dict):
        return False
    items = cell.values() if isinstance(cell, dict) else cell
    return depth == 0 or any(is_too_deep(item, depth - 1) for item in items)


def rows_within_limit(name: str, rows: Iterable[T]) -> list[T]:
    """The rows as a list. A file with too many is read only as far as the limit."""
    found = list(islice(rows, MAX_ROWS + 1))
    check_size(name, len(found), 0)
    return found
