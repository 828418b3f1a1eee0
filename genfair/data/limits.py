"""The sizes past which input is refused. Each lies well above real use."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from genfair.errors import InputError

T = TypeVar("T")

MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000
MAX_CELL_CHARACTERS = 1_000_000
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


def rows_within_limit(name: str, rows: Iterable[T]) -> list[T]:
    """The rows as a list. A file with too many is read only as far as the limit."""
    found = list(islice(rows, MAX_ROWS + 1))
    check_size(name, len(found), 0)
    return found
