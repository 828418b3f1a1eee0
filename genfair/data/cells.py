"""One cell as text, and what stands for a missing value."""

import json
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

# Only for numbers, attributes and patients: a prediction that reads "None" is text.
_MISSING = {"", "-", "--", "\u2013", "\u2014", ".", "?"}
_MISSING |= {"na", "n/a", "n.a", "n.a.", "missing", "unknown", "unk"}  # As people write it.
_MISSING |= {"#n/a", "<na>", "nan", "nat", "null", "(null)", "\\n", "none"}  # As programs write it.

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_PRINTED_LIST = re.compile(r"\[\s*(['\"].*)?\]", re.DOTALL)
_QUOTED = re.compile(r"(['\"])(.*?)\1")

# What a spreadsheet would run, behind any apostrophes. Counting those makes the escape reversible.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_PLAIN_NUMBER = re.compile(r"-\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?")


def as_text(value: Any) -> str:
    """Missing is "", a whole number has no ".0", and a list is `a|b`."""
    if isinstance(value, str | int):
        return str(value)
    if is_list(value):
        return "|".join(map(as_text, value))
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if value is None or pd.isna(value):
        return ""
    # Past 2**53 a float has lost digits, and its exponent shows that.
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 2**53:
        return str(int(value))
    return str(value)


def composed(text: str) -> str:
    """macOS stores an accent as a character of its own, which would make equal texts differ."""
    return unicodedata.normalize("NFC", encodable(text))


def encodable(text: str) -> str:
    """JSON can spell half of an emoji, as an output that was cut short does, and no file could hold that."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | np.ndarray)


def list_items(cell: Any) -> list[str]:
    """The items of a list, of `a|b`, or of `['a', 'b']`, as a list reads once it has been in a CSV file."""
    text = as_text(cell).strip()
    if _PRINTED_LIST.fullmatch(text):
        return [item.strip() for _, item in _QUOTED.findall(text)]
    return [item.strip() for item in text.split("|")]


def means_missing(text: str) -> bool:
    return text.strip().casefold() in _MISSING


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`, and the ="007" by which exports keep an id's zeros."""
    if text.startswith('="') and text.endswith('"') and text.count('"') == 2:
        return text[2:-1]
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
