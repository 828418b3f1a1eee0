"""Writing a table in the format that its suffix names."""

import csv
import gzip
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from genfair.data.cells import as_text, escape_formula, is_list
from genfair.data.formats.reading import DELIMITED, JSON, suffix_of
from genfair.errors import InputError
from genfair.files import atomic

_ROWS_AT_ONCE = 4096


def check_suffix(path: Path) -> None:
    """Raise InputError unless `write_table` knows the format that `path` names."""
    if suffix_of(path) not in (*DELIMITED, *JSON) and path.suffix.lower() not in (".parquet", ".xlsx"):
        raise InputError(
            f"{path}: end the name in .csv, .tsv, .jsonl or .json (or those and .gz), .parquet or .xlsx."
        )


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` atomically, without its index. A spreadsheet runs none of its text as a formula."""
    path = Path(path).expanduser()
    check_suffix(path)
    suffix = suffix_of(path)
    try:
        with atomic(path) as scratch:
            if suffix == ".parquet":
                _write_parquet(frame, scratch)
            elif suffix == ".xlsx":
                from genfair.data.formats.workbook import write_workbook

                write_workbook(str(path), scratch, _flat_rows(frame))
            else:
                opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
                with opener(scratch, "wt", encoding="utf-8", errors="backslashreplace", newline="") as file:
                    _write_text(frame, file, suffix)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None


def records(frame: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each row by its columns' names, in JSON's types."""
    header = [str(column) for column in frame.columns]
    return (dict(zip(header, row, strict=True)) for row in _rows(frame))


def _rows(frame: pd.DataFrame) -> Iterator[Sequence[Any]]:
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        columns = (cells.tolist() for _, cells in frame.iloc[start : start + _ROWS_AT_ONCE].items())
        plain = [[cell if type(cell) is str else _json_value(cell) for cell in column] for column in columns]
        yield from zip(*plain, strict=True)


def _json_value(value: Any) -> Any:
    """The value in JSON's types, with None for a missing one."""
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, str | int):
        return value
    if isinstance(value, np.integer | np.float32 | np.float16 | np.bool_):
        return _json_value(value.item())
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    return [_json_value(item) for item in value] if is_list(value) else as_text(value) or None


def _flat_rows(frame: pd.DataFrame) -> Iterator[list[Any]]:
    """The header and the rows. Lists become text, as do numbers of more than a spreadsheet's 15 digits."""
    yield [str(column) for column in frame.columns]
    for row in _rows(frame):
        yield [
            as_text(cell) if type(cell) in (list, dict) or (type(cell) is int and abs(cell) >= 1e15) else cell
            for cell in row
        ]


def _write_text(frame: pd.DataFrame, file: IO[str], suffix: str) -> None:
    if suffix in DELIMITED:
        # With "\r\n", the standard's ending, the writer quotes cells that hold either character.
        writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
        for row in _flat_rows(frame):
            writer.writerow([escape_formula(cell) if isinstance(cell, str) else cell for cell in row])
        return
    lines = map(json.JSONEncoder(ensure_ascii=False).encode, records(frame))
    if suffix == ".json":
        file.write("[\n" + ",\n".join(lines) + "\n]\n")
    else:
        file.writelines(line + "\n" for line in lines)


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import write_table as write_arrow

    columns = {}
    for title, column in frame.items():
        try:
            columns[str(title)] = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # A column has one type, and ages 45 and ">89" have two.
            columns[str(title)] = pa.array([as_text(value) or None for value in column])
    write_arrow(pa.table(columns), path)
