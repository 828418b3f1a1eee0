"""Writing a table in the format that its suffix names."""

import csv
import gzip
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from genfair.data.cells import as_text, escape_formula, is_list
from genfair.data.formats.reading import DELIMITED, JSON, suffix_of
from genfair.errors import InputError
from genfair.files import atomic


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
                from genfair.data.formats.workbook import is_excel_date, write_workbook

                write_workbook(str(path), scratch, _flat_rows(frame, keep=is_excel_date))
            elif suffix in DELIMITED:
                _write_delimited(frame, scratch)
            else:
                write_records(records(frame), scratch)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None


def records(frame: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each row by its columns' names, in JSON's types."""
    header = [str(column) for column in frame.columns]
    for row in frame.itertuples(index=False, name=None):
        yield dict(zip(header, map(_json_value, row), strict=True))


def _json_value(value: Any) -> Any:
    """The value in JSON's types, with None for a missing one."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    return [_json_value(item) for item in value] if is_list(value) else as_text(value) or None


def _flat_rows(
    frame: pd.DataFrame, text: Callable[[str], str] = str, keep: Callable[[Any], bool] | None = None
) -> Iterator[Sequence[Any]]:
    """The header and the rows, with `text` applied to every text. What `keep` accepts stays as it is."""

    def flatten(value: Any) -> Any:
        if isinstance(value, str):
            return text(value)
        if keep and keep(value):
            return value
        # Lists become text, as do numbers of more than a spreadsheet's 15 digits.
        cell = _json_value(value)
        is_text = isinstance(cell, str | list | dict) or (isinstance(cell, int) and abs(cell) >= 1e15)
        return text(as_text(cell)) if is_text else cell

    def cells(column: "pd.Series[Any]") -> Iterable[Any]:
        if column.dtype == np.float64:  # Most cells are scores, which need no second look.
            return (value if math.isfinite(value) else flatten(value) for value in column.tolist())
        return map(flatten, column.tolist())

    yield [text(str(title)) for title in frame.columns]
    yield from zip(*(cells(column) for _, column in frame.items()), strict=True)


def write_records(rows: Iterable[dict[str, Any]], path: Path) -> None:
    """Write one JSON list if the name ends in .json, and otherwise a record a line."""
    lines = map(json.JSONEncoder(ensure_ascii=False).encode, rows)
    with _open_text(path) as file:
        if suffix_of(path) == ".json":
            file.write("[\n" + ",\n".join(lines) + "\n]\n")
        else:
            file.writelines(line + "\n" for line in lines)


def _write_delimited(frame: pd.DataFrame, path: Path) -> None:
    with _open_text(path) as file:
        # With "\r\n", the standard's ending, the writer quotes cells that hold either character.
        writer = csv.writer(file, delimiter="\t" if suffix_of(path) == ".tsv" else ",")
        writer.writerows(_flat_rows(frame, escape_formula))


def _open_text(path: Path) -> IO[str]:
    opener: Callable[..., IO[str]] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "wt", encoding="utf-8", errors="backslashreplace", newline="")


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
