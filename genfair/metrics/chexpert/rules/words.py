"""A text's words, with contractions and roundabout hedges in the forms that the cues have."""

import re
from collections.abc import Iterator

# Longer sentences are cut, so that the time taken stays linear in the length of any text.
LONGEST_SENTENCE = 200

_WORD = re.compile(r"[a-z]+|[0-9]+|[,;:/?&.]")
_APOSTROPHE = r" ?['\u2018\u2019\u02bc`\u00b4] ?"
_CONTRACTED = re.compile(
    rf"\b(?:(is|are|was|were|do|does|did|has|have|had|could|would|should|ca|wo) ?n(?:{_APOSTROPHE})?t"
    rf"|(there|it|that|here){_APOSTROPHE}s)\b"
)
_MAY_BE_CONTRACTED = re.compile(r"['\u2018\u2019\u02bc`\u00b4]|[sdoea]nt\b")
_STEMS = {"ca": "can", "wo": "will"}

# "Does not allow us to exclude" and "too limited to rule out" are both "cannot exclude".
_OBSTACLE = (
    r"not|cannot|unable|inability|impossible|difficult|hard|challenging|insufficient(?:ly)?|inadequate"
    r"|too \w+|no way|(?:preclude|prevent|limit|hinder|hamper)(?:s|ed|ing)?|fails?"
)
_BETWEEN = (
    r"\w+ly|allows?|permits?|enables?|lets?|possible|feasible|able|sufficient|suffice|adequate|enough|safe"
    r"|sensitive|reliable|confident|definitive|definite|complete|good|used|ability|be|been|yet|us|me|one|our"
    r"|my|the|its|for|to|from|in|by itself|on its own|alone|quite|evidence|information|detail|quality|help"
)
_CANNOT_EXCLUDE = re.compile(
    rf"\b(?:{_OBSTACLE})(?: (?:{_BETWEEN})){{0,6}} "
    r"(?:(exclud(?:e|ing)|exclusion of|rul(?:e|ing) out|discount|dismiss)"
    r"|(excluded|ruled out|discounted|dismissed)|rule ((?:\w+ ){1,4}?)out)\b"
)
_MAY_EXCLUDE = re.compile("exclu|rul|discount|dismiss")


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def runs_of_words(sentence: str) -> Iterator[list[str]]:
    """The sentence's words, in several runs if it is very long."""
    text = sentence.lower().replace(" - ", " , ")
    if _MAY_BE_CONTRACTED.search(text):
        text = _CONTRACTED.sub(_in_full, text)
    found = words(text)
    if _MAY_EXCLUDE.search(text):
        found = _CANNOT_EXCLUDE.sub(_direct_hedge, " ".join(found)).split()
    for start in range(0, len(found), LONGEST_SENTENCE):
        yield found[start : start + LONGEST_SENTENCE]


def _in_full(contraction: re.Match[str]) -> str:
    verb, subject = contraction.groups()
    return f"{_STEMS.get(verb, verb)} not" if verb else f"{subject} is"


def _direct_hedge(hedge: re.Match[str]) -> str:
    return "cannot be excluded" if hedge[2] else f"cannot exclude {hedge[3] or ''}"
