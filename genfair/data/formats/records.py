"""JSON Lines, and the shapes in which one JSON document holds a table."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from genfair.data import names
from genfair.data.formats.bounded_text import BoundedText
from genfair.data.formats.raw_table import RawTable, from_rows
from genfair.data.limits import (
    MAX_CELL_CHARACTERS,
    MAX_CELL_DEPTH,
    check_cell,
    check_size,
    is_too_deep,
    rows_within_limit,
)
from genfair.errors import InputError


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The standard parser keeps the last of two equal keys, which would drop a study unseen."""
    record = dict(pairs)
    if len(record) < len(pairs):
        raise InputError("a JSON object has the same key twice. Remove or rename one.")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


def read_json(text: BoundedText, expected: Sequence[str]) -> RawTable:
    """JSON Lines or one document, by content, since either goes by the other's suffix."""
    name, opening = text.name, list(islice(filter(str.strip, text.sample), 2))
    if not opening or (len(opening) == 2 and _is_whole_json(opening[0])):
        # The lines are counted first, since decoding as many as the limit allows takes long.
        by_row = dict(rows_within_limit(name, _numbered_lines(text)))
        rows = list(by_row)
        return _from_records(name, [_decode(name, by_row.pop(row), row) for row in rows], rows)
    document = _decode(name, text.json_document(), None)
    # pandas writes this shape with orient="split".
    match document:
        case {"columns": list(header), "data": data} if _is_list_of(data, list):
            return from_rows(name, header, ((row, row, cells) for row, cells in enumerate(data, 1)))
    records = _records_of(name, document, expected)
    return _from_records(name, records, range(1, len(records) + 1))


def _numbered_lines(text: BoundedText) -> Iterator[tuple[int, str]]:
    """Those that are not blank. A long one is checked at once, before more like it fill the memory."""
    for row, line in enumerate(text.lines(), 1):
        if line.isspace():
            continue
        if len(line) > MAX_CELL_CHARACTERS:
            record = _decode(text.name, line, row)
            for cell in record.values() if isinstance(record, dict) else [record]:
                check_cell(f"{text.name}, row {row}: a cell", cell)
        yield row, line


def _is_whole_json(line: str) -> bool:
    try:
        json.JSONDecoder(strict=False).decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def _decode(name: str, text: str, line: int | None) -> Any:
    where = name if line is None else f"{name}, line {line}"
    try:
        # Files joined with cat keep each one's byte-order mark.
        value = _DECODER.decode(text.removeprefix("\ufeff"))
        if text.count("[") + text.count("{") > MAX_CELL_DEPTH and is_too_deep(value):
            raise RecursionError
        return value
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise InputError(
            f"{name}, line {line or error.lineno} is not valid JSON: {cause} at character {error.colno}. "
            "Write one document or one object a line, with double quotes, and no comments or spare commas."
        ) from None
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{where}: the JSON is nested too deeply or has too long a number. "
            f"Keep it to {MAX_CELL_DEPTH} levels, and put quotes around a long id."
        ) from None


def _from_records(name: str, values: Sequence[Any], rows: Sequence[int]) -> RawTable:
    records = [{names.TEXT: value} if isinstance(value, str) else value for value in values]
    for row, record in zip(rows, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(f'{name}, row {row} is not an object such as {{"id": ..., "prediction": ...}}.')
    fields = dict.fromkeys(chain.from_iterable(records))
    check_size(name, len(records), len(fields))
    columns: dict[str, Sequence[Any]] = {}
    titles: dict[str, str] = {}
    for field in fields:
        title = titles.setdefault(names.key(field), field)
        # "Sex" in some records and "sex" in others are one column, unless they start out side by side.
        if title == field or title in next(record for record in records if field in record):
            columns[field] = [record.get(field) for record in records]
        elif both := [row for row, own in zip(rows, records, strict=True) if title in own and field in own]:
            raise InputError(f"{name}, row {both[0]}: two keys differ only in case or spacing. Keep one.")
        else:
            columns[title] = [own.get(field, cell) for own, cell in zip(records, columns[title], strict=True)]
    return RawTable(columns, rows, rows)


def _records_of(name: str, document: Any, expected: Sequence[str]) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if all(map(names.split_of, document)) and all(_is_list_of(value, dict) for value in values):
        return [{"split": split} | record for split, records in document.items() for record in records]
    tables: list[list[Any]] = [value for value in values if value and _is_list_of(value, dict)]
    if len(tables) > 1:
        raise InputError(f"{name} holds {len(tables)} lists of records. Save each as its own file.")
    if tables:
        return tables[0]
    if names.keys(document) & (names.COMMON | names.keys(expected)):
        return _from_columns(name, document)
    if _is_list_of(values, dict):
        return [own if "id" in names.keys(own) else {"id": key} | own for key, own in document.items()]
    return [{"id": key, names.TEXT: text} for key, text in document.items()]


def _from_columns(name: str, document: dict[str, Any]) -> list[dict[str, Any]]:
    """An object whose keys are column names: lists, pandas' default `to_json`, or a single record."""
    values = list(document.values())
    if _is_list_of(values, dict):
        rows = dict.fromkeys(chain.from_iterable(values))
        check_size(name, len(rows), len(document))
        return [{field: cells.get(row) for field, cells in document.items()} for row in rows]
    if not _is_list_of(values, list):
        return [document]
    if len(set(map(len, values))) > 1:
        raise InputError(f"{name} has lists of different lengths as its columns. Give each an entry a row.")
    return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
