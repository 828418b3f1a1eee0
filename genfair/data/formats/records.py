"""JSON Lines, and the shapes in which one JSON document holds a table."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from typing import Any

from genfair.data import names
from genfair.data.formats.raw_table import RawTable, from_rows, from_texts
from genfair.data.limits import check_size
from genfair.errors import InputError


class _RepeatedKeyError(ValueError):
    pass


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The standard parser keeps the last of two equal keys, which would drop a study unseen."""
    record = dict(pairs)
    if len(record) < len(pairs):
        raise _RepeatedKeyError
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


def read_json(name: str, lines: Iterator[str], expected: Sequence[str]) -> RawTable:
    """JSON Lines or one document, by content, since either goes by the other's suffix."""
    lines, ahead = tee(lines)
    filled = list(islice(filter(str.strip, ahead), 2))
    del ahead  # Otherwise it would keep every line in memory.
    if not filled:
        return RawTable(name)
    if len(filled) == 2 and _is_whole_json(filled[0]):
        return _from_records(name, _decode_lines(name, lines))
    return _from_document(name, _decode(name, "".join(lines), None), expected)


def _decode_lines(name: str, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """The lines are counted first, since decoding as many as the limit allows takes long."""
    pending: deque[tuple[int, str]] = deque()
    for number, line in enumerate(lines, 1):
        if line.strip():
            pending.append((number, line))
            check_size(name, len(pending), 0)
    while pending:
        number, line = pending.popleft()
        yield number, _decode(name, line, number)


def _is_whole_json(line: str) -> bool:
    try:
        _DECODER.decode(line)
    except _RepeatedKeyError:
        return True
    except (ValueError, RecursionError):
        return False
    return True


def _decode(name: str, text: str, line: int | None) -> Any:
    where = name if line is None else f"{name}, line {line}"
    try:
        # Files joined with cat keep each one's byte-order mark.
        return _DECODER.decode(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise InputError(
            f"{name}, line {line or error.lineno} is not valid JSON: {cause} at character {error.colno}. "
            "Write one document or one object a line, with double quotes, and no comments or spare commas."
        ) from None
    except _RepeatedKeyError:
        raise InputError(f"{where}: a JSON object has the same key twice. Remove or rename one.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{where}: the JSON is nested too deeply or has too long a number.") from None


def _from_records(name: str, records: Iterable[tuple[int, Any]]) -> RawTable:
    raw = RawTable(name)
    column_by_field: dict[str, list[Any]] = {}
    column_by_key: dict[str, list[Any]] = {}
    for size, (row, found) in enumerate(records):
        record = {names.TEXT: found} if isinstance(found, str) else found
        if not isinstance(record, dict):
            raise InputError(f'{name}, row {row} is not an object such as {{"id": ..., "prediction": ...}}.')
        for field, value in record.items():
            column = column_by_field.get(field)
            if column is None:
                # "Sex" in some records and "sex" in others are one column, unless a record has both.
                column = column_by_key.get(names.key(field))
                if column is None or any(column_by_field.get(other) is column for other in record):
                    column = column_by_key[names.key(field)] = raw.columns[field] = [None] * size
                column_by_field[field] = column
            if len(column) > size:
                raise InputError(
                    f"{name}, row {row} has two keys that differ only in case or spacing. Keep one."
                )
            column.append(value)
        if len(record) < len(raw.columns):
            for column in raw.columns.values():
                if len(column) == size:
                    column.append(None)
        raw.add_row(row, row)
    return raw


def _from_document(name: str, document: Any, expected: Sequence[str]) -> RawTable:
    if isinstance(document, list):
        return _from_records(name, enumerate(document, 1))
    if not isinstance(document, dict) or not document:
        return from_texts(name, [document] if isinstance(document, str) else [])
    if isinstance(document.get("columns"), list) and _is_list_of(document.get("data"), list):
        return from_rows(
            name, document["columns"], ((n, n, row) for n, row in enumerate(document["data"], 1))
        )
    return _from_records(name, enumerate(_records_of(name, document, expected), 1))


def _records_of(name: str, document: dict[str, Any], expected: Sequence[str]) -> Iterable[Any]:
    values = list(document.values())
    if all(map(names.split_of, document)) and all(_is_list_of(value, dict) for value in values):
        return ({"split": split} | record for split, records in document.items() for record in records)
    tables: list[list[Any]] = [value for value in values if value and _is_list_of(value, dict)]
    if len(tables) == 1:
        return tables[0]
    if tables:
        raise InputError(
            f"{name} holds {len(tables)} lists of records. Save the one to read as its own file."
        )
    if names.keys(document) & (names.COMMON | names.keys(expected)):
        return _from_columns(name, document)
    if all(isinstance(value, dict) for value in values):
        return (
            record if "id" in names.keys(record) else {"id": key} | record for key, record in document.items()
        )
    return ({"id": key, names.TEXT: text} for key, text in document.items())


def _from_columns(name: str, document: dict[str, Any]) -> Iterable[dict[str, Any]]:
    """An object whose keys are column names: lists, pandas' default `to_json`, or a single record."""
    values = list(document.values())
    if all(isinstance(value, dict) for value in values):
        rows = dict.fromkeys(chain.from_iterable(values))
        return ({field: cells.get(row) for field, cells in document.items()} for row in rows)
    if not all(isinstance(value, list) for value in values):
        return [document]
    if len(set(map(len, values))) > 1:
        raise InputError(f"{name} has lists of different lengths as its columns. Give each an entry a row.")
    return (dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True))


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
