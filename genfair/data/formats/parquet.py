"""Parquet files."""

from typing import IO, Any

from pyarrow.parquet import ParquetFile

from genfair.data import limits
from genfair.data.formats.raw_table import RawTable

_MOST_BYTES_A_CHARACTER = 4
_PAGE_HEADER_BYTES = 1 << 16


def read_parquet(name: str, file: IO[bytes]) -> RawTable:
    # No threads, here or below: each would take its share of a cap on memory.
    parquet = ParquetFile(file, pre_buffer=False)
    fields = [field for field in parquet.schema_arrow.names if not field.startswith("__index_level_")]
    limits.check_size(name, parquet.metadata.num_rows, len(fields))
    _check_cells(name, parquet.metadata)
    columns = dict(parquet.read(fields, use_threads=False).to_pydict())
    # The rows are counted again, since a damaged file may record another number than it holds.
    numbers = range(1, max(map(len, columns.values()), default=0) + 1)
    return RawTable(columns, numbers, numbers)


def _check_cells(name: str, metadata: Any) -> None:
    """A page is unpacked whole, so only the recorded sizes can show a huge cell before it is in memory."""
    first = 1
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        room = group.num_rows * limits.MAX_CELL_CHARACTERS
        for column in map(group.column, range(group.num_columns)):
            size = (column.total_uncompressed_size - _PAGE_HEADER_BYTES) / _MOST_BYTES_A_CHARACTER
            if max(size, column.num_values) > room:
                raise limits.cell_too_long(f"{name}, rows {first} to {first + group.num_rows - 1}: a cell")
        first += group.num_rows
