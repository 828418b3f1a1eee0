"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from genfair.data.cells import means_missing
from genfair.errors import InputError

_BOOLEANS = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}%?")  # 1,234 is a thousand or about one


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}'\u2019\s]\d{{3}})+|\d+)"
    return re.compile(rf"([+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?)\s*(%?)")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_THOUSANDS_SEPARATORS = {".": re.compile(r"[,'\u2019\s]"), ",": re.compile(r"[.'\u2019\s]")}


def parse_numbers(texts: Sequence[str], where: Callable[[int], str]) -> NDArray[np.float64]:
    """A column's numbers, NaN where missing. `where` names a position's cell in a message."""
    cells = [text.strip().replace("\u2212", "-") for text in texts]
    mark = _decimal_mark(cells, where)
    values = {cell: _parse(cell, mark) for cell in dict.fromkeys(cells)}
    for cell, value in values.items():
        if value is None or math.isinf(value):
            raise InputError(
                f"{where(cells.index(cell))} is not a finite number. "
                "Write it like 0.5 or 0,5, or leave it empty."
            )
    return np.array([values[cell] for cell in cells], dtype=np.float64)


def _parse(cell: str, mark: str) -> float | None:
    if mark == "." and _PLAIN.fullmatch(cell):
        return float(cell)
    found = _PATTERNS[mark].fullmatch(cell)
    if found:
        number = _THOUSANDS_SEPARATORS[mark].sub("", found[1]).replace(",", ".")
        return float(number) / 100 if found[2] else float(number)
    if means_missing(cell):
        return math.nan
    # A cell that only one mark can explain is read by it, whatever its neighbours use.
    other = "," if mark == "." else "."
    return _parse(cell, other) if _PATTERNS[other].fullmatch(cell) else _BOOLEANS.get(cell.casefold())


def _decimal_mark(cells: Sequence[str], where: Callable[[int], str]) -> str:
    """The mark by which to read the cells that could be either, as the rest of the column shows it."""
    if not any("," in cell for cell in cells):
        return "."
    ambiguous = next((position for position, cell in enumerate(cells) if _AMBIGUOUS.fullmatch(cell)), None)
    if ambiguous is None:
        return "."
    shown = set()
    for cell in set(cells):
        marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            shown.add(marks[0])
    if len(shown) != 1:
        raise InputError(
            f"{where(ambiguous)} has three digits after a comma or point, which could mark decimals or "
            "thousands. Write the column with decimal points and no thousands separators."
        )
    return shown.pop()
