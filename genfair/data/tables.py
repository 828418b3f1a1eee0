"""A table that remembers where each row came from, so that a message can point at it."""

import difflib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from genfair.data import names
from genfair.data.cells import as_text, composed, encodable
from genfair.data.formats.raw_table import RawTable, place
from genfair.data.formats.reading import read_file
from genfair.data.formats.writing import check_suffix, write_table
from genfair.data.limits import MAX_CELL_CHARACTERS, check_cell, check_size, exceeds_cell_limits
from genfair.data.numbers import parse_numbers
from genfair.errors import InputError
from genfair.files import content_hash

__all__ = ["Source", "Table", "check_suffix", "concat", "read_table", "write_table"]

Source = str | Path | pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Cells keep the values that the file gave them: read them with `text` and `numbers`."""

    frame: pd.DataFrame
    name: str
    _origins: pd.DataFrame  # For each row: its file, its row there and its first line.

    def __len__(self) -> int:
        return len(self.frame)

    def where(self, position: int) -> str:
        """`FILE, row N`, as the user's editor numbers it."""
        return place(*self._origins.iloc[position])

    def find(self, column: str) -> str | None:
        """The frame's name for `column`, which may differ in case, spaces and underscores."""
        if column in self.frame.columns:
            return column
        found = self.spellings_of(column)
        if len(found) > 1:
            raise InputError(
                f"{self.name}: both '{found[0]}' and '{found[1]}' could be '{column}'. Rename one."
            )
        return found[0] if found else None

    def find_any(self, columns: Iterable[str]) -> str | None:
        """The frame's name for the first of `columns` that the table has."""
        return next(filter(None, map(self.find, columns)), None)

    def find_all(self, columns: Iterable[str]) -> list[str]:
        """The frame's names for those of `columns` that the table has."""
        return list(filter(None, map(self.find, columns)))

    def spellings_of(self, *columns: str) -> list[str]:
        """Every name in the frame that could be one of `columns`."""
        wanted = names.keys(columns)
        return [title for title in self.frame.columns if names.key(title) in wanted]

    def require(self, column: str, remedy: str = "") -> str:
        found = self.find(column)
        if found is None:
            raise InputError(f"{self.name} has no column '{column}'. {self._hint(column)} {remedy}".strip())
        return found

    def require_any(self, columns: Sequence[str], remedy: str) -> str:
        """As `find_any`. If the table has none of them, the error names the first."""
        return self.find_any(columns) or self.require(columns[0], remedy)

    def _hint(self, column: str) -> str:
        # In a file without a header the names are its first row, which may be patient text.
        titles = {names.key(title): title for title in self.frame.columns if names.could_be_name(title)}
        has_header = not names.COMMON.isdisjoint(titles)
        nearest = difflib.get_close_matches(names.key(column), titles, n=1, cutoff=0.7 if has_header else 0.8)
        if nearest:
            return f"Did you mean '{titles[nearest[0]]}'?"
        if has_header:
            more = ", ..." if len(titles) > 30 else ""
            return f"Its columns: {', '.join(list(titles.values())[:30])}{more}."
        return "No column has a usual name, so check that the file has a header row."

    def text(self, column: str) -> list[str]:
        """The column as text. Missing is "", and a list is `a|b`."""
        values = self.frame[self.require(column)].tolist()
        return [
            value if type(value) is str and value.isascii() else composed(as_text(value)) for value in values
        ]

    def optional_text(self, column: str) -> list[str]:
        """As `text`, but every cell is "" if the table has no such column."""
        return self.text(column) if self.find(column) else [""] * len(self)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """The column as finite numbers, with NaN where one is missing."""
        cells = self.frame[self.require(column)]
        if pd.api.types.infer_dtype(cells) in ("floating", "integer", "mixed-integer-float"):
            with suppress(OverflowError):  # JSON's whole numbers have any size.
                values: NDArray[np.float64] = cells.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
                if not np.isinf(values).any():
                    return values
        return parse_numbers(self.text(column), lambda position: f"{self.where(position)}: '{column}'")

    def take(self, positions: ArrayLike) -> Self:
        """The rows at `positions`, or under a mask. Each keeps its origin."""
        chosen = np.asarray(positions)
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp)
        return type(self)(self.frame.take(rows).reset_index(drop=True), self.name, self._origins.take(rows))

    def with_columns(self, columns: Mapping[str, Sequence[Any]], drop: Sequence[str] = ()) -> Self:
        """The same rows without `drop`, and with `columns` added or replaced."""
        frame = self.frame.drop(columns=[title for title in drop if title not in columns])
        for title, values in columns.items():
            frame[title] = pd.Series(list(values), dtype=object)
        return replace(self, frame=frame)


def read_table(source: Source, expected: Sequence[str] = ()) -> Table:
    """Read a file or wrap a DataFrame. `expected` column names help to find a header under a title."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise InputError(
            f"A table must be a path or a DataFrame, and this is a {type(source).__name__}. Make one, as "
            "with pd.DataFrame({'source': texts}) or dataset.to_pandas()."
        )
    table = _from_frame(source) if isinstance(source, pd.DataFrame) else _from_file(source, expected)
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows of data. Check that it is the right file, and whole.")
    for number, (_, cells) in enumerate(table.frame.items(), 1):
        for position, cell in enumerate(cells.tolist()):
            if len(cell) > MAX_CELL_CHARACTERS if type(cell) is str else exceeds_cell_limits(cell):
                check_cell(f"{table.where(position)}: column {number}", cell)
    return table


def concat(tables: Sequence[Table]) -> Table:
    """Pool tables. Columns are matched as `find` matches them, and are empty where a table lacks them."""
    if len(tables) == 1:
        return tables[0]
    name = ", ".join(dict.fromkeys(table.name for table in tables))
    titles = list(tables[0].frame.columns)
    for table in tables[1:]:
        known = names.keys(titles)
        titles += [title for title in table.frame.columns if names.key(title) not in known]
    check_size(name, sum(map(len, tables)), len(titles))
    columns: dict[str, list[Any]] = {title: [] for title in titles}
    for table, title in product(tables, titles):
        found = table.find(title)
        columns[title] += [None] * len(table) if found is None else table.frame[found].tolist()
    return Table(pd.DataFrame(columns, dtype=object), name, pd.concat(table._origins for table in tables))


def table_hash(table: Table, columns: tuple[str, ...] | None = None) -> str:
    """A hash of the cells, which is the same in any file format, row order and column order.

    The paths of images are left out. Once checked, the images count by their contents.
    """
    titles = sorted(set(table.frame.columns).intersection(columns or table.frame.columns) - {"images"})
    rows = zip(*map(table.text, titles), strict=True)
    return content_hash([titles, sorted(map(content_hash, rows))])


def with_index_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index, as after set_index("id"), counts as a column."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _from_file(source: str | Path, expected: Sequence[str]) -> Table:
    path = Path(source).expanduser()
    # The message waits until the error has let go of what was read.
    with suppress(MemoryError):
        return _from_raw(str(path), read_file(path, expected))
    raise InputError(
        f"{path} does not fit in memory. Check it for a huge cell, use a sample of it, or allow more memory."
    )


def _from_raw(name: str, raw: RawTable) -> Table:
    origins = pd.DataFrame({"file": name, "row": raw.rows, "line": raw.lines})
    columns = {encodable(title): cells for title, cells in raw.columns.items()}
    # As objects, whole numbers beside a missing one stay whole, and `text` shares the strings.
    return Table(pd.DataFrame(columns, dtype=object), name, origins)


def _from_frame(frame: pd.DataFrame) -> Table:
    name = "the DataFrame"
    check_size(name, *frame.shape)
    frame = with_index_columns(frame).reset_index(drop=True).rename(columns=str)
    if isinstance(frame.columns, pd.MultiIndex) or frame.columns.has_duplicates:
        raise InputError(f"{name} has repeated or nested column names. Give each column one name of its own.")
    return Table(frame, name, pd.DataFrame({"file": name, "row": frame.index, "line": frame.index}))
