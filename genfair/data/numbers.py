"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from genfair.data.cells import means_missing
from genfair.errors import InputError

_BOOLEANS = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"(?:-?\d{1,20}(?:\.\d+)?)?")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?P<gap>[{thousands}'\u2019\s])\d{{3}}(?:(?P=gap)\d{{3}})*|\d+)"
    return re.compile(rf"([+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?)\s*%?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_numbers(texts: Sequence[str], where: Callable[[int], str]) -> NDArray[np.float64]:
    """A column's numbers, NaN where missing. `where` names a position's cell in a message."""
    if all(map(_PLAIN.fullmatch, texts)):
        return np.array([float(text or "nan") for text in texts], dtype=np.float64)
    values = {text: _values_by_decimal_mark(text) for text in dict.fromkeys(texts)}
    # The cells that only one mark can explain show how to read those, such as 1,234, that either can.
    marks = {mark for by_mark in values.values() if len(by_mark) == 1 for mark in by_mark}
    if not any("," in text for text in values):
        marks = {"."}
    numbers = {}
    for text, by_mark in values.items():
        if len(set(by_mark.values())) > 1 and len(marks) != 1:
            raise InputError(
                f"{where(texts.index(text))} has three digits after a comma or point, which could mark "
                "decimals or thousands. Write the column with decimal points and no thousands separators."
            )
        numbers[text] = by_mark[min(marks & by_mark.keys() or by_mark)] if by_mark else math.inf
        if math.isinf(numbers[text]):
            raise InputError(
                f"{where(texts.index(text))} is not a finite number. Write it like 0.5, or leave it empty."
            )
    return np.array([numbers[text] for text in texts], dtype=np.float64)


def _values_by_decimal_mark(text: str) -> dict[str, float]:
    """The cell's value under each decimal mark that can explain it."""
    cell = text.strip().replace("\u2212", "-")
    values = {}
    for mark, pattern in _PATTERNS.items():
        if found := pattern.fullmatch(cell):
            number = float(re.sub(rf"[^\d{mark}eE+-]", "", found[1]).replace(",", "."))
            values[mark] = number / 100 if cell.endswith("%") else number
    word = math.nan if means_missing(cell) else _BOOLEANS.get(cell.casefold())
    return values if word is None else dict.fromkeys(_PATTERNS, word)
