"""A report's sentences and their words, without the sections that give the reason for the study."""

import re
from collections.abc import Iterator

# Longer sentences are cut, so that the time taken stays linear in the length of any text.
LONGEST_SENTENCE = 200

_HEADER = re.compile(
    r"\b(?:(findings?|impressions?|conclusions?|interpretation|addendum|wet read)"
    r"|indications?|history|hx|clinical (?:information|details|data|question)|comparisons?|technique"
    r"|reason(?: for (?:the |this )?(?:exam|examination|study|request))?"
    r"|medical condition|admitting diagnosis) ?:",
    re.IGNORECASE,
)
# The letters are those of "e.g." and "i.e.". Model output often has a space before the dot.
_ABBREVIATED = "|".join(rf"(?<=\b{short}\.)|(?<=\b{short} \.)" for short in ("vs", "dr", "approx", *"egi"))
# It starts with the dot, which the search finds far faster than it tries every word.
_NOT_A_STOP = re.compile(rf"\.(?:(?<=\d\.)(?=\d)|(?<=\d \.)(?= \d)|{_ABBREVIATED})", re.IGNORECASE)
_STOP = re.compile(r"[.!•]|\?(?=\s\s?[A-Z])|\n\n")
# Reports are often hard-wrapped, so a line break ends a sentence only before a bullet, a label or a capital.
_NEW_ITEM = re.compile(r"(?:[-*]|\d{1,2}\)|[A-Z][a-z]|[A-Za-z][A-Za-z /]{0,30}:)")
_UNFINISHED = re.compile(
    r"(?:[,:/]|\b(?:no|of|or|and|the|a|for|with|without|new|right|left))$", re.IGNORECASE
)
_WORD = re.compile(r"[a-z]+|[0-9]+|[,;:/?&.]")


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def runs_of_words(sentence: str) -> Iterator[list[str]]:
    """The sentence's words with a full stop last, in several runs if it is very long."""
    found = words(sentence.replace(" - ", " , "))
    for start in range(0, len(found), LONGEST_SENTENCE):
        yield [*found[start : start + LONGEST_SENTENCE], "."]


def sentences(report: str) -> Iterator[str]:
    report = "\n".join(" ".join(line.split()) for line in report.splitlines())
    opening, *rest = _HEADER.split(report) if ":" in report else [report]
    sections = list(zip(rest[::2], rest[1::2], strict=True))
    last_result = max((place for place, (is_result, _) in enumerate(sections) if is_result), default=-1)
    yield from _split(opening)
    for place, (is_result, body) in enumerate(sections):
        if is_result:
            yield from _split(body)
        elif place > last_result:  # No header marks the end of this history, so one sentence is left out.
            yield from _split(body.lstrip())[1:]


def _split(text: str) -> list[str]:
    text = _NOT_A_STOP.sub(" ", text)
    if "\n" in text:
        lines = text.split("\n")
        for number, following in enumerate(lines[1:]):
            if _NEW_ITEM.match(following) and not _UNFINISHED.search(lines[number][-9:]):
                lines[number] += "."
        text = "\n".join(lines)
    return _STOP.split(text)
