"""The sizes past which input is refused. Each lies well above real use."""

from genfair.errors import InputError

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
