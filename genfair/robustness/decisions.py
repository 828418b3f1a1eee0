"""Decisions and labels, such as yes and no, as people and models write them."""

import math
import re
from collections.abc import Sequence

import numpy as np

from genfair.data import names
from genfair.data.cells import means_missing
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness.inputs import Bools, Floats

CURATED = "curated"
_YES_OR_NO = re.compile(r"(?:(yes|true|y|1(?:[.,]0+)?)|no|false|n|0(?:[.,]0+)?)(?![\w/]|[.,]\d)")
_ITEM_NUMBER = re.compile(r"^\d+[.)][*_]*\s+(?=\S)")
_DECORATION = " \t\r\n*_\"'`([#"


def spelling(label: str) -> str:
    """What labels that mean the same have in common. YAML reads `yes` as true, and a sheet writes 1."""
    if found := _YES_OR_NO.fullmatch(label.strip().casefold()):
        return "1" if found[1] else "0"
    return names.key(label) if re.search(r"[^\W\d]", label) else label.strip().removesuffix(".0")


def decisions_in_column(table: Table, column: str, positive: Sequence[str]) -> Floats:
    """1 for yes, 0 for no, and NaN for an empty cell."""
    cells, yes = table.text(column), set(map(spelling, positive)) or {"1"}
    values = {}
    for cell in dict.fromkeys(cells):
        label = spelling(cell)
        # Beside named choices, "none" may be one of the others.
        is_missing = label not in yes and means_missing(cell) and not (positive and label == "none")
        if not is_missing and not positive and label not in ("0", "1"):
            raise InputError(
                f"{table.where(cells.index(cell))}: '{column}' is neither yes nor no. Write 1 or 0, or list "
                "the values that mean yes under 'positive'."
            )
        values[cell] = math.nan if is_missing else float(label in yes)
    return np.array([values[cell] for cell in cells])


def decision_in_text(text: str, positive: Sequence[str]) -> float:
    """The decision with which an output opens, and NaN if it gives none."""
    opening = _ITEM_NUMBER.sub("", text.casefold().lstrip(_DECORATION)).lstrip(_DECORATION)
    if set(map(spelling, positive)) <= {"1"}:
        # A digit that goes on counts something, as in "1 tablet".
        if opening[:1].isdigit():
            found = _YES_OR_NO.fullmatch(opening.rstrip(f"{_DECORATION}.)]"))
        else:
            found = _YES_OR_NO.match(opening)
        return float(bool(found[1])) if found else math.nan
    choices = "|".join(re.escape(label.casefold()) for label in positive)
    return float(bool(re.match(rf"(?:{choices})(?!\w)", opening))) if opening else math.nan


def curated_rows(table: Table) -> Bools:
    """The rows that were picked on purpose, and so speak for no population."""
    if not table.find(CURATED):
        return np.full(len(table), False)
    meanings = {"1": True, CURATED: True, "0": False, "representative": False}
    cells = ["0" if means_missing(cell) else spelling(cell) for cell in table.text(CURATED)]
    for row, cell in enumerate(cells):
        if cell not in meanings:
            raise InputError(f"{table.where(row)}: '{CURATED}' is neither yes nor no. Write one of them.")
    return np.array([meanings[cell] for cell in cells], dtype=bool)
