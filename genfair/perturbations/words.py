"""Replacing words so that the sentence still reads."""

import re
from collections.abc import Mapping

PERSON = (
    r"(?:(?:fe)?male|(?:wo|gentle)?man|lady|boy|girl|guy|patient|person|adult|child|individual|(?-i:[MF]))\b"
)
# An abbreviation is read by its letters: an NGT, but a UTI.
_SOUNDS_A_VOWEL = re.compile(r"(?!UTI)(?i:[aeiou]|x-)|[FHLMNRS][A-Z]{2}\b|8|1[18]\D")


def like(word: str, model: str) -> str:
    """`word` in the letter case of `model`."""
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if model[:1].isupper() else word


def any_of(table: Mapping[str, object]) -> re.Pattern[str]:
    """Matches the table's keys as whole words in any case, the longest first."""
    phrases = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
    return re.compile(rf"(?<![\w/-])(?:{phrases})(?![\w/-])", re.IGNORECASE | re.ASCII)


def splice(text: str, start: int, stop: int, new: str) -> str:
    """`text` with `new` in place of a span, and with "a" or "an" before it to suit."""
    before, after = text[:start], new + text[stop:]
    if article := re.search(r"\b([Aa])n? +$", before):
        takes_an = _SOUNDS_A_VOWEL.match(after) is not None
        before = f"{before[: article.start()]}{article[1]}{'n' * takes_an} "
    return before + after
