"""A report in any layout as plain text, in which each line stands without the lines around it."""

import re
from collections.abc import Iterator
from itertools import takewhile

from genfair.metrics.chexpert.rules.answers import Answer, answer_for_list, answer_of
from genfair.metrics.chexpert.rules.items import Item
from genfair.metrics.chexpert.rules.json_items import OPENING, read_json
from genfair.metrics.chexpert.rules.markdown_items import read_markdown
from genfair.metrics.chexpert.rules.marks import in_words
from genfair.metrics.chexpert.rules.readings import names_finding
from genfair.metrics.chexpert.rules.terms import Role, find_terms
from genfair.metrics.chexpert.rules.words import runs_of_words, words

# The sections that give the reason for the study.
BACKGROUND = (
    r"indications?|history|hx|clinical (?:information|details|data|question|context)|comparisons?|technique"
    r"|reason(?: for (?:the |this )?(?:exam|examination|study|request))?"
    r"|medical condition|admitting diagnosis"
)
_BACKGROUND = re.compile(rf"(?:\w+ ){{0,2}}(?:{BACKGROUND})|(?:prior|previous)(?: \w+)?", re.IGNORECASE)
# Most reports are only sentences and blank lines, and need no outline.
_HAS_MARKS = re.compile(r"[^A-Za-z0-9 .,;/'%\n-]")
_HAS_LINES = re.compile(r"\n(?:(?<!\n\n)(?!\n)|[^A-Za-z0-9\n])")

# The keys of a record that say which finding it is about, and whether that is there.
_NAME = re.compile(
    r"(?:finding|observation|condition|pathology|abnormality|diagnosis|disease|label|entity|question|q)"
    r"(?: name)?|name|item|feature|parameter|type"
)
_STATUS = re.compile(
    r"(?:is )?(?:status|presence|value|result|answer|a|assessment|assertion|certainty|state|label|polarity"
    r"|finding|findings|current|today|exists|likelihood|probability|confidence|)"
    r"|yes / no|present / absent|y / n"
)
_MEASURE = re.compile(r"severity|grade|size|extent")
_SAYS_IF_PRESENT = re.compile(
    r"\b(?:present|presence|status|seen|observed|detected|visible|identified|absent)\b"
)
_REMARK = re.compile(
    r"(?:description|detail|comment|note|evidence|appearance|explanation|impression|interpretation|conclusion)s?"
)
_LONGEST_NAME = 200  # A name is repeated for each side, and the time taken must stay linear.
_SIDES = ("left", "right", "bilateral")
_LEADS_IN = re.compile(
    r"\b(?:of|for|following|includes?|represent|reflect|be|differentials?|ddx)\b[a-z ]{0,12}$"
)


def plain_text(report: str) -> str:
    has_signs = report.startswith("-") or " -" in report or "..." in report or "  " in report
    if not (has_signs or _HAS_MARKS.search(report) or _HAS_LINES.search(report)):
        return report
    lines: list[str] = []
    start = 0
    while opening := OPENING.search(report, start):
        lines += _lines(read_markdown(report[start : opening.start()]))
        item, start = read_json(report, opening.start())
        lines += _lines(_with_plain_values(item))
    lines += _lines(read_markdown(report[start:]))
    return "\n".join(lines)


def _with_plain_values(item: Item) -> Item:
    """A JSON string can hold a mark, a number or a whole report."""
    value = "\n".join(_lines(read_markdown(item.value))) if "\n" in item.value else item.value
    value = in_words(f": {value}").lstrip(": ").replace("_", " ")
    return Item(
        item.key.replace("_", " "), value, list(map(_with_plain_values, item.children)), True, item.shape
    )


def _lines(item: Item, heading: str = "") -> Iterator[str]:
    """`heading` is one above that the item cannot be read without: "Heart", or "No evidence of"."""
    is_bare_heading = item.key == item.value
    text = item.key if is_bare_heading else item.text
    if item.is_listed and not item.children and _BACKGROUND.fullmatch(item.key):
        return
    if not item.children:
        if item.value:
            text = _field(item.key, item.value) if item.key and not is_bare_heading else text
            yield f"{heading}: {text}" if heading and not (item.key and names_finding(item.key)) else text
        elif item.key:
            yield f"{item.key}:"
        return
    if _is_name(item):  # An entry in a YAML list.
        yield from _record(item.value, item.children, heading)
        return
    if item.value and not is_bare_heading:  # A bullet with bullets under it.
        if item.key or not (names_finding(item.value) or _governs(item.value)):
            yield from _lines(Item(item.key, item.value), heading)
            yield from _of_children(item.children, "")
            return
        item = Item(item.value, item.value, item.children)
    # Only the last sentence before a colon leads into the list.
    before, _, key = item.key.rpartition(". ")
    yield before
    if _BACKGROUND.fullmatch(key):
        if prose := [child for child in item.children if not child.is_listed]:
            yield from (f"{key}:", *_of_children(prose, ""))
    elif names_finding(key):
        is_empty = not item.value and all(names_finding(child.key) for child in item.children)
        yield from _of_children(item.children, "") if is_empty else _record(key, item.children, heading)
    elif _governs(key):
        yield from _of_children(item.children, _without_findings(key), item.shape)
    else:
        if key:
            yield f"{key}:"
        yield from _of_children(item.children, heading, item.shape)


def _of_children(children: list[Item], heading: str, shape: str = "") -> Iterator[str]:
    """The children in turn, but for those that make a record: "Finding: edema", then "Status: absent"."""
    names = [place for place, child in enumerate(children) if _is_name(child) and not child.children]
    if (
        not names
        and shape == "row"
        and len(children) > 1
        and not any(names_finding(each.key) for each in children)
    ):
        names = _name_in_row(children)
    if len(names) == 1 and shape:
        fields = [child for place, child in enumerate(children) if place != names[0]]
        name = children[names[0]].value
        # A row whose other cells are empty states nothing, unless its name does: "small effusion".
        is_blank = shape == "row" and fields and not any(each.value for each in fields)
        yield from [f"{name}:"] if is_blank else _record(name, fields, heading)
        return
    for child in children[: names[0] if names else None]:
        yield from _lines(child, heading)
    for start, stop in zip(names, [*names[1:], None], strict=False):
        if _key(children[start]) == "finding":
            yield "Findings:"  # It ends the history as well.
        fields = list(takewhile(lambda child: child.key, children[start + 1 : stop]))
        yield from _record(children[start].value, fields, heading)
        for child in children[start + 1 + len(fields) : stop]:
            yield from _lines(child, heading)


def _is_name(item: Item) -> bool:
    return bool(_NAME.fullmatch(_key(item))) and (
        names_finding(item.value) or (len(item.value) < 30 and _names_subject(item.value))
    )


def _name_in_row(cells: list[Item]) -> list[int]:
    """The cell of a table's row that the others are about."""
    for place, cell in enumerate(cells):
        if names_finding(cell.value):
            has_answer = any(answer_of(other.value) for other in cells[place + 1 :])
            return [place] if has_answer or place == 0 else []
        if _names_subject(cell.value) and not any(names_finding(other.value) for other in cells):
            return [place]
    return []


def _record(name: str, fields: list[Item], heading: str) -> Iterator[str]:
    """A finding with its status, or with what else is said of it."""
    name = name.rstrip("?.: ")
    statuses: dict[Answer, str] = {}
    sides, details = [], []
    for item in fields:
        key = _key(item)
        if key in _SIDES and item.children:
            sides += list(_record(name[-_LONGEST_NAME:], item.children, heading))
        elif item.children or names_finding(item.key):
            nested = list(_lines(item))
            if not item.key and item.children:  # A list of records under the finding's own name.
                details.append(", ".join(filter(None, nested)).replace(":", ""))
            yield from nested
        elif not item.value or _BACKGROUND.fullmatch(key):
            continue
        elif key in _SIDES:
            sides.append(f"{name[-_LONGEST_NAME:]}: {item.value}")
        elif _MEASURE.fullmatch(key):
            details.append(item.value)
        elif status := _status(key, item.value):
            statuses.setdefault(status[0], status[1])
        elif not (_STATUS.fullmatch(key) or _REMARK.fullmatch(key)):
            yield from _lines(item)
        elif not answer_of(item.value):
            details.append(item.value)
    # "Present: true" with "certainty: possible" is uncertain.
    stated = [statuses[answer] for answer in Answer if answer in statuses][:1]
    if sides and not stated:
        yield from (*sides, *details)
    elif values := stated + details:
        listed = not stated and answer_for_list(words(heading))
        yield from (f"{heading}: {name}" if listed else f"{name}: {values[0]}", *values[1:])
    else:
        yield f"{heading}: {name}" if heading else name


def _status(key: str, value: str) -> tuple[Answer, str] | None:
    answer, column = answer_of(value), answer_for_list(key.split())
    # "Negated: true", or a tick under "Absent".
    if column and (answer is Answer.YES or value.lower() == "x"):
        return column, key
    is_named = _STATUS.fullmatch(key) or key in ("conclusion", "interpretation")
    is_status = is_named or column is Answer.YES or (not column and _SAYS_IF_PRESENT.search(key))
    # "Confidence: 0.4" does not overrule a status.
    if key == "confidence" and answer is not Answer.UNSURE:
        return None
    return (answer, value) if answer and is_status else None


def _field(key: str, value: str) -> str:
    return f"{_without_findings(key)}: {value}"


def _without_findings(key: str) -> str:
    """In "Negative findings:", the last word is not the header of a section."""
    found = words(key)
    return " ".join(found[:-1]) if found[-1:] == ["findings"] and answer_for_list(found) else key


def _key(item: Item) -> str:
    return " ".join(words(item.key)).rstrip(" ?")


def _names_subject(text: str) -> bool:
    kinds = {term.kind for term in find_terms(words(text)) if term.role is Role.SUBJECT}
    return not kinds.isdisjoint(("heart", "mediastinum", "pleura", "interstitium"))


def _governs(key: str) -> bool:
    found = next(runs_of_words(key), [])
    if len(found) > 30:  # It would be repeated for each item.
        return False
    has_cue = any(term.role is Role.CUE for term in find_terms(found))
    return bool(answer_for_list(found) or _names_subject(key) or (has_cue and _LEADS_IN.search(key.lower())))
