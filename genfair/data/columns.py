"""Checked readings of the columns that examples and predictions share."""

import re
from collections.abc import Sequence

from genfair.data import names
from genfair.data.cells import as_text, is_list, means_missing
from genfair.data.tables import Table, concat
from genfair.errors import InputError
from genfair.progress import warn

_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
_WHOLE = re.compile(r"\d+(\.0)?")
_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average|avg|overall", re.IGNORECASE)


def refuse_footer(table: Table) -> None:
    """A row of totals or a note under the data would otherwise be audited as one more example."""
    cells = [as_text(cell).strip() for cell in table.frame.iloc[-1]]
    filled = [position for position, cell in enumerate(cells) if cell]
    if len(cells) == 1 or not filled:
        return
    first = cells[filled[0]]
    is_note = filled == [0] and len(cells) > 2 and len(first.split()) > 1
    is_total = _SUMMARY.fullmatch(first.rstrip(":")) is not None
    if (is_note or is_total) and table.text(table.frame.columns[filled[0]]).count(first) <= 1:
        raise InputError(f"{table.where(len(table) - 1)} is a total or a note, not an example. Remove it.")


def pool_files(tables: Sequence[Table]) -> Table:
    """The rows of several files, with a warning for each file that lacks a column of the others."""
    pooled = concat(tables)
    for table in tables:
        if lacking := [title for title in pooled.frame.columns if table.find(title) is None]:
            # An unusual name may be patient text, from a file without a header.
            usual = [title for title in lacking if names.key(title) in names.COMMON]
            more = ", ..." if len(usual) < len(lacking) else ""
            shown = f" ({', '.join(usual)}{more})" if usual else ""
            warn("%s lacks columns of the other files%s. Its rows have them empty.", table.name, shown)
    return pooled


def identifiers(table: Table, column: str) -> list[str]:
    """Ids as text. They keep their zeros, but not the ".0" that a pass through floats gave them."""
    ids = [text.strip() for text in table.text(column)]
    for position, text in enumerate(ids):
        if "+" in text and _ROUNDED.fullmatch(text):
            raise InputError(
                f"{table.where(position)}: '{column}' was rounded to a form like 1.2E+15, so different ids "
                "may now be equal. Export the column again as text."
            )
    are_whole = (_WHOLE.fullmatch(text) or means_missing(text) for text in ids)
    if any(text.endswith(".0") for text in ids) and all(are_whole):
        return [text.removesuffix(".0") for text in ids]
    return ids


def required_ids(table: Table, column: str) -> list[str]:
    ids = identifiers(table, column)
    if "" in ids:
        raise InputError(f"{table.where(ids.index(''))}: '{column}' is empty. Fill it in, or remove the row.")
    return ids


def unique_ids(table: Table, column: str, remedy: str = "Give each row an id of its own.") -> list[str]:
    ids = required_ids(table, column)
    first: dict[str, int] = {}
    for position, text in enumerate(ids):
        if first.setdefault(text, position) != position:
            raise InputError(
                f"{table.where(position)}: '{column}' repeats that of {table.where(first[text])}. {remedy}"
            )
    return ids


def find_id_column(table: Table) -> str | None:
    """`id`, or else a column such as study_id, provided that it tells the rows apart."""
    for column in filter(None, map(table.find, names.ID)):
        if names.key(column) == "id" or len(set(map(str.strip, table.text(column))) - {""}) == len(table):
            return column
    return None


def patient_column(table: Table) -> str | None:
    """The first of `patient_id` and `subject_id` that names any patient."""
    columns = filter(None, map(table.find, names.PATIENT))
    return next((column for column in columns if not all(map(means_missing, table.text(column)))), None)


def patient_ids(table: Table, column: str | None) -> list[str]:
    """Each row's patient, and "" where that is not known: rows that read `NA` are not one patient."""
    if column is None:
        return [""] * len(table)
    return ["" if means_missing(text) else text for text in identifiers(table, column)]


def checked_texts(table: Table, column: str) -> list[str]:
    """A column of texts. A list of several could be sentences or alternatives, so it is refused."""
    for position, cell in enumerate(table.frame[table.require(column)].tolist()):
        if type(cell) is not str and (isinstance(cell, dict) or (is_list(cell) and len(cell) > 1)):
            raise InputError(
                f"{table.where(position)}: '{column}' holds a list or an object. Give each row one text. "
                "To have such a cell read as text, give it as a string in JSON Lines."
            )
    return table.text(column)


def required_texts(table: Table, column: str) -> list[str]:
    texts = checked_texts(table, column)
    empty = [position for position, text in enumerate(texts) if not text or text.isspace()]
    if empty:
        others = f", as in {len(empty) - 1:,} more rows" if len(empty) > 1 else ""
        raise InputError(
            f"{table.where(empty[0])}: '{column}' is empty{others}. Fill it in, or remove the row."
        )
    return texts
