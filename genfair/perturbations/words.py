"""Replacing words so that the sentence still reads."""

import re
from collections.abc import Callable, Mapping

PERSON = (
    r"(?:(?:fe)?male|(?:wo|gentle)?man|lady|boy|girl|guy|patient|person|adult|child|individual|(?-i:[MF]))\b"
)
# An abbreviation is read by its letters: an NGT, but a UTI.
_VOWEL_SOUND = re.compile(r"(?!UTI)(?i:[aeiou]|x-)|[FHLMNRS][A-Z]{2}\b|8|1[18]\D")


def match_case(word: str, original: str) -> str:
    """`word` in the letter case of `original`."""
    if original.isupper() and len(original) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if original[:1].isupper() else word


def phrase_pattern(table: Mapping[str, object]) -> re.Pattern[str]:
    """Matches the table's keys as whole words in any case, the longest first."""
    phrases = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
    return re.compile(rf"(?<![\w/-])(?:{phrases})(?![\w/-])", re.IGNORECASE | re.ASCII)


def matched_word(found: re.Match[str]) -> str:
    """The group that matched, or the whole match if the pattern has none."""
    return found[found.lastindex or 0]


def substitute(text: str, pattern: re.Pattern[str], new: Callable[[str], str | None]) -> str:
    """Replace each matched word by what `new` returns for it, unless that is None. "A" and "an" follow."""
    for found in reversed(list(pattern.finditer(text))):
        if (replacement := new(matched_word(found))) is not None:
            start, stop = found.span(found.lastindex or 0)
            before, after = text[:start], replacement + text[stop:]
            if article := re.search(r"\b([Aa])n? +$", before):
                before = before[: article.end(1)] + ("n " if _VOWEL_SOUND.match(after) else " ")
            text = before + after
    return text
