"""Lines of plain text or Markdown as items: headings, bullets, fields, tables and questions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from genfair.metrics.chexpert.rules.answers import answer_of
from genfair.metrics.chexpert.rules.items import DEEPEST, Item
from genfair.metrics.chexpert.rules.marks import in_words
from genfair.metrics.chexpert.rules.readings import names_finding

_LEAD = re.compile(r"(?:> ?)*+(?:(#{1,6}) ?|([-*+\u2013] |-(?=[A-Za-z])|[•◦▪‣·] ?))?(\d{1,2}(?:[.)]| -) )?")
_BOLD_LINE = re.compile(r"(\*\*|__)[^*_]{1,80}\1:?")
_BOLD_KEY = re.compile(r"^(\*\*[^*:]{1,40}\*\*) ?[-\u2013\u2014] ")
_EMPHASIS = re.compile(r"\*+|`(?!t\b)|</?(?:b|i|em|strong|p|ul|ol|li|br ?/?)>")
_STRUCK_OUT = re.compile(r"~~([^~]{1,200})~~")
_RULE = re.compile(r"[-=_*|:+ ]{3,}|```\w*")
_FIELD = re.compile(r"([A-Za-z][A-Za-z0-9 /&,()?-]{0,60}?) ?:(?!\d\d)(.*)", re.DOTALL)
# Reports are often hard-wrapped, so a line break ends a sentence only before a bullet, a label or a capital.
_NEW_ITEM = re.compile(r"[A-Z][a-z]|[A-Za-z][A-Za-z /]{0,30}:")
_BARE_FIELD = re.compile(r"(\w+(?: \w+){0,2})[, ](no|yes)", re.IGNORECASE)
_UNFINISHED = re.compile(r"(?:[,/]|\b(?:no|of|or|and|the|a|for|with|without|new|right|left))$", re.IGNORECASE)

_QUESTION_LABEL = re.compile(r"(?:q|question|user) ?\d{0,2} ?[:.] ?", re.IGNORECASE)
_ANSWER_LABEL = re.compile(r"(?:a|ans|answer|assistant|response) ?\d{0,2} ?: ?", re.IGNORECASE)
_QUESTION = re.compile(r"([^.?!:]*+)(?:\?([-\u2013\u2014>\u2192: ]*+)|[.!:]|$)")
_ASKS = re.compile(
    r"\W*(?:and )?(?:is|are|was|were|do|does|did|has|have|can|could|any|what|which|how|where)\b",
    re.IGNORECASE,
)
_STATUS_INLINE = re.compile(r"[.,;] (?:status|present|answer|result) ?:", re.IGNORECASE)


@dataclass(slots=True)
class _Line:
    text: str
    depth: tuple[int, int]  # A line belongs to the nearest heading before it whose depth is less.
    is_heading: bool = False
    is_listed: bool = False
    follows_gap: bool = False
    cells: list[Item] | None = None


def read_markdown(text: str) -> Item:
    root = Item()
    inside: list[tuple[_Line, Item]] = []
    for line in _unwrapped(text):
        item = _item(line)
        while inside and not _holds(*inside[-1], line):
            inside.pop()
        (inside[-1][1] if inside else root).children.append(item)
        if line.cells is None and (line.is_heading or line.is_listed) and len(inside) < DEEPEST:
            inside.append((line, item))
    return root


def _holds(heading: _Line, item: Item, line: _Line) -> bool:
    if item.children and line.follows_gap and not line.is_listed:
        return False
    if heading.is_listed and not line.is_listed:  # A numbered heading may have prose under it.
        return line.depth[0] > heading.depth[0] or (
            heading.is_heading and not line.is_heading and not item.children
        )
    return line.depth > heading.depth


def _item(line: _Line) -> Item:
    if line.cells is not None:
        return Item(children=line.cells, is_listed=True, shape="row")
    text = _STATUS_INLINE.sub(":", line.text)
    if "?" in text:
        text = _QUESTION.sub(_with_its_answer, text)
    if text.endswith(":"):
        line.is_heading = True
        line.depth = min(line.depth, (line.depth[0], 9 if line.is_listed else 8))
    if line.is_heading and ":" not in text[:-1]:
        return Item(text.removesuffix(":"), "" if text.endswith(":") else text, is_listed=line.is_listed)
    line.is_heading = False
    if field := _FIELD.fullmatch(text):
        return Item(field[1], field[2].strip(), is_listed=line.is_listed)
    return Item(value=text, is_listed=line.is_listed)


def _with_its_answer(found: re.Match[str]) -> str:
    """A question as the key of a field. Any other question mark is a hedge: "?pneumonia"."""
    question, following = found[1], found.string[found.end() : found.end() + 80]
    if found[2] is None or not question.strip() or not following:
        return found[0]
    is_answered = bool(":" in found[2] or _ASKS.match(question) or answer_of(following.replace("(", ",")))
    if len(question.split()) <= 4 and "," not in question:  # "Effusion? Small, on the left."
        is_answered = is_answered or not names_finding(following.partition(".")[0])
    is_another = _ASKS.match(following) and "?" in following.partition(".")[0]
    return f"{question}: " if is_answered and not is_another else found[0]


def _unwrapped(text: str) -> list[_Line]:
    lines: list[_Line] = []
    pieces: list[list[str]] = []
    for line in _lines(text):
        if lines and line.cells is None and lines[-1].cells is None:
            last = pieces[-1][-1]
            if last.endswith("?") and (label := _ANSWER_LABEL.match(line.text)):
                pieces[-1].append(f": {line.text[label.end() :]}")
                lines[-1].is_heading = False
                continue
            if _answers(last, line) or _continues(lines[-1], last, line):
                pieces[-1].append(line.text)
                lines[-1].is_heading = False
                continue
        lines.append(line)
        pieces.append([line.text])
    for line, own in zip(lines, pieces, strict=True):
        line.text = " ".join(own)
    return lines


def _answers(last: str, line: _Line) -> bool:
    return (
        last.endswith("?") and not line.text.endswith("?") and bool(_ASKS.match(last) or answer_of(line.text))
    )


def _continues(previous: _Line, last: str, line: _Line) -> bool:
    """Whether the line break is only the wrapping of a long line."""
    if line.is_listed or line.is_heading or line.follows_gap or previous.is_heading or last.endswith(":"):
        return False
    field = _FIELD.fullmatch(last) if len(last) < 60 and not last.endswith(",") else None
    if field and answer_of(field[2]) and not field[1].lower().startswith(("finding", "impression")):
        return False
    if not _NEW_ITEM.match(line.text):
        return True
    return bool(_UNFINISHED.search(last[-9:])) and not _FIELD.fullmatch(line.text)


def _lines(text: str) -> Iterator[_Line]:
    has_gap = False
    columns: list[str] = []
    rows = text.splitlines()
    for row, following in zip(rows, [*rows[1:], ""], strict=False):
        indent = len(row) - len(row.lstrip())
        line = " ".join(row.strip().replace("\t", " \u2014 ").split())
        if not line or _RULE.fullmatch(line):
            has_gap, columns = "|" not in line, columns if line else []
            continue
        lead = _LEAD.match(line)
        assert lead  # Each part of it is optional.
        line = _BOLD_KEY.sub(r"\1: ", line[lead.end() :])
        is_bold = bool(_BOLD_LINE.fullmatch(line))
        line = _EMPHASIS.sub(lambda tag: ". " if tag[0].startswith(("<br", "</l")) else "", line)
        line = " ".join(_STRUCK_OUT.sub(r"no \1,", line).replace("_", " ").split())
        if "|" in line and (line[0] == "|" or ":" not in line):
            cells = [cell.strip() for cell in line.removeprefix("|").removesuffix("|").split("|")]
            is_data = names_finding(cells[0]) and not any(map(names_finding, cells[1:]))
            if not (columns or is_data) and "|" in following and _RULE.fullmatch(following.strip()):
                columns = cells
                continue
            keys = [*columns, *[""] * len(cells)]
            yield _Line("", (indent, 10), is_listed=True, cells=list(map(_cell, keys, cells)))
        else:
            if "?" in line or _ANSWER_LABEL.match(following.strip(" *")):
                line = _without_labels(line)
            if len(rows) > 1 and (bare := _BARE_FIELD.fullmatch(line)) and names_finding(bare[1]):
                line = f"{bare[1]}: {bare[2]}"
            is_listed = bool(lead[2] or lead[3]) and not lead[1]
            depth = (-1, len(lead[1])) if lead[1] else (indent, 7 if is_bold and not is_listed else 10)
            line = in_words(line.replace("|", ";")).strip()
            yield _Line(line, depth, bool(lead[1]) or is_bold, is_listed, has_gap)
        has_gap = False


def _without_labels(line: str) -> str:
    """Without "Q:" and "A:". A question that has no question mark is given one."""
    if label := _QUESTION_LABEL.match(line):
        line = line[label.end() :] + ("" if "?" in line else "?")
    return re.sub(rf"\? ?{_ANSWER_LABEL.pattern}", "?: ", line, flags=re.IGNORECASE)


def _cell(column: str, text: str) -> Item:
    is_blank = text in ("", "\u2013", "\u2014") or (text == "-" and column != "")
    return Item(column, "" if is_blank else in_words(f": {text}").lstrip(": "), is_listed=True)
