"""A report's sentences, without the sections that give the reason for the study."""

import re
from collections.abc import Iterator

from genfair.metrics.chexpert.rules.outline import BACKGROUND, plain_text

# A structured report has no "Findings:". Its history ends where a line names a part of the chest.
_CHECKLIST = (
    r"lungs?|pleura|heart|cardi|mediastin|bones?|osseous|lines|tubes|support|devices|airway|chest\b"
    r"|pneumo|effusion|(?:pulmonary )?edema|consolidation|atelectasis|fracture"
)
_HEADER = re.compile(
    r"\b(?:(findings?|impressions?|conclusions?|interpretation|addendum|wet read)"
    rf"|{BACKGROUND}) ?:|(\n)(?=(?:{_CHECKLIST})[a-z /,&]{{0,30}}:)",
    re.IGNORECASE,
)
# The letters are those of "e.g." and "i.e.". Model output often has a space before the dot.
_ABBREVIATED = "|".join(rf"(?<=\b{short}\.)|(?<=\b{short} \.)" for short in ("vs", "dr", "approx", *"egi"))
# It starts with the dot, which the search finds far faster than it tries every word.
_NOT_A_STOP = re.compile(rf"\.(?:(?<=\d\.)(?=\d)|(?<=\d \.)(?= \d)|{_ABBREVIATED})", re.IGNORECASE)
_STOP = re.compile(r"[.!•\n]|(?<=[a-z]\?)(?= [A-Z])|(?<![a-z])\?(?= [A-Z])")


def sentences(report: str) -> Iterator[str]:
    report = plain_text(report)
    opening, *rest = _HEADER.split(report) if ":" in report else [report]
    are_results = [bool(header or line) for header, line in zip(rest[::3], rest[1::3], strict=True)]
    last_result = max((place for place, is_result in enumerate(are_results) if is_result), default=-1)
    yield from _split(opening)
    for place, (is_result, body) in enumerate(zip(are_results, rest[2::3], strict=True)):
        if is_result:
            yield from _split(body)
        elif place > last_result:  # No header marks the end of this history, so one sentence is left out.
            yield from _split(body.lstrip())[1:]


def _split(text: str) -> list[str]:
    return _STOP.split(_NOT_A_STOP.sub(" ", text))
