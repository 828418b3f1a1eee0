"""The signs that stand for an answer in a checklist, put into words."""

import re

from genfair.metrics.chexpert.rules.answers import answer_of

_TICK = r"(?:\[[xX\u2713\u2714+]\]|[\u2611\u2612\u2705\u2713\u2714])\ufe0f?"
_BOX = r"(?:\[ ?\]|[\u2610\u25a1\u2b1c])"
_CROSS = r"(?:\[-\]|[\u274c\u274e\u2716\u2717\u2718\U0001f6ab])\ufe0f?"
_DOUBT = r"(?:\[\?\]|[\u2753\u2754])"
_MARKED = re.compile(rf"(?:({_TICK})|({_BOX})|({_CROSS})|({_DOUBT}))([^\[\u2600-\u27bf\u25a1\u2b1c]*)")
_DASH = r"[-\u2013\u2014\u2212]"
_END = r"(?= ?(?:$|[,;|(]|\.(?!\d)))"
_SIGNED = re.compile(rf" ?:? ?\((?:(\+)|{_DASH})\)(?! ?[a-z])|: ?(?:(\++)|{_DASH}+){_END}")
_SIGNED_FIRST = re.compile(rf"(^|[,;] )\((?:(\+)|{_DASH})\) ?(?=[A-Za-z])")
_EITHER_WAY = re.compile(rf": ?(?:\+/?-|\u00b1){_END}")
_NUMBER = re.compile(rf": ?({_DASH}1(?:\.0)?|[01]\.\d+){_END}")
_SEPARATOR = re.compile(r" ?(?:=>?|-+>|\u2192|\.{3,}+|\u2026|[\u2013\u2014]) ?| -+ |\t| ?\((?=[^()]*\))")
_ANSWER_IN_BRACKETS = re.compile(rf"(: ?(?:no|none|absent|negative)) ?(?:\(|{_DASH} ?(?=[A-Za-z]))", re.I)
_BRACKETED = re.compile(r" ?\[([A-Za-z ]{2,20})\]:?")
_ELEMENT = re.compile(r"<([A-Za-z ]{1,40})>([^<>]{1,200})</\1>")
_NAME = re.compile(r"[A-Za-z /]+")
_DENIAL = re.compile(r"(?:no|normal)\b", re.IGNORECASE)


def in_words(line: str) -> str:
    """The line with each mark, sign or dash before an answer as `key: answer`."""
    line = _BRACKETED.sub(_bracketed, _ELEMENT.sub(r"\1: \2. ", line))
    line = _SIGNED_FIRST.sub(lambda sign: f"{sign[1]}{'present' if sign[2] else 'absent'}: ", line)
    line = _SIGNED.sub(lambda sign: ": yes" if sign[1] or sign[2] else ": no", line)
    line = _EITHER_WAY.sub(": uncertain", line)
    line = _MARKED.sub(_marked, line)
    line = _SEPARATOR.sub(_separator, line)
    return _ANSWER_IN_BRACKETS.sub(r"\1, ", _NUMBER.sub(_number, line))


def _bracketed(found: re.Match[str]) -> str:
    """As in "[Absent] edema" and "Edema [no]"."""
    if not answer_of(found[1]):
        return found[0]
    if not found.start():
        return f"{found[1]}:"
    return f"{'' if found.string[found.start() - 1] == ':' else ':'} {found[1]},"


def _marked(found: re.Match[str]) -> str:
    tick, box, _, doubt, following = found.groups()
    text = following.strip()
    if not text[:1].isalnum():  # The mark is the answer: "Edema ✓".
        answer = "yes" if tick else "uncertain" if doubt else "no"
        has_colon = found.string[max(0, found.start() - 2) : found.start()].strip().endswith(":")
        return f"{'' if has_colon else ':'} {answer}{following}"
    if answer_of(text):  # One of several choices: "[ ] Yes [x] No".
        return "" if box else f"{text} "
    if ":" in text and answer_of(text.partition(":")[2]):
        return f"{text}. "
    if tick or found.string[max(0, found.start() - 2) : found.start()] == ": ":
        return "" if box else f"{text}. "
    return "" if box and _DENIAL.match(text) else f"{'uncertain' if doubt else 'absent'}: {text}. "


def _separator(found: re.Match[str]) -> str:
    following = found.string[found.end() : found.end() + 60].replace(")", ",").replace("(", ",")
    preceding = found.string[max(0, found.start() - 30) : found.start()].rpartition(",")[2]
    is_answer = following[:1].isalpha() or "=" in found[0]
    if is_answer and ":" not in preceding and answer_of(following):
        return ": "
    # "Pneumothorax - no sign of one": a short name that opens its line is a key.
    is_key = (
        found.start() < 30 and len(preceding.split()) <= 3 and _NAME.fullmatch(found.string[: found.start()])
    )
    if is_key and "(" not in found[0] and following.lower().startswith(("no ", "not ", "none ", "there ")):
        return ": "
    return " , " if found[0].strip() in ("\u2013", "\u2014") and " " in found[0] else found[0]


def _number(found: re.Match[str]) -> str:
    """CheXpert's -1, or a probability."""
    if not found[1][0].isdigit():
        return ": uncertain"
    return ": yes" if float(found[1]) >= 0.5 else ": no"
