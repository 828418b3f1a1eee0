"""A text's words, with contractions and roundabout hedges in the forms that the cues have."""

import re
from collections.abc import Iterator

# Longer sentences are cut, so that the time taken stays linear in the length of any text.
LONGEST_SENTENCE = 200

_WORD = re.compile(r"[a-z]+|[0-9]+|[,;:/?&.]")
_APOSTROPHE = r" ?['\u2018\u2019\u02bc`\u00b4] ?"
_VERBS = "is|are|was|were|do|does|did|has|have|had|could|would|should|ca|wo"
_CONTRACTED = re.compile(
    rf"\b(?:({_VERBS}) ?n(?:{_APOSTROPHE})?t"
    rf"|(there|it|that|here){_APOSTROPHE}s)\b"
)
# Most sentences have none of these words, and a set is far faster to ask than a pattern.
_CONTRACTIONS = frozenset(("t", "s", *(f"{verb}nt" for verb in _VERBS.split("|"))))
_STEMS = {"ca": "can", "wo": "will"}

# "Does not allow us to exclude" and "too limited to rule out" are both "cannot exclude".
_OBSTACLE = (
    r"not|cannot|unable|inability|impossible|difficult|hard|challenging|insufficient(?:ly)?|inadequate"
    r"|too \w+|no way|(?:preclude|prevent|limit|hinder|hamper)(?:s|ed|ing)?|fails?"
    r"|neither|hesitant|hesitate|reluctant|premature|unwise|poor(?:ly)?|suboptimal|insensitive"
)
_BETWEEN = (
    r"\w+ly|allows?|permits?|enables?|lets?|possible|feasible|able|sufficient|suffice|adequate|enough|safe"
    r"|sensitive|reliable|confident|definitive|definite|complete|good|used|ability|be|been|yet|us|me|one|our"
    r"|a|position|my|the|its|for|to|from|in|by itself|on its own|alone|quite|evidence"
    r"|information|detail|quality|help|with|any|certainty|confidence|sensitivity|value|confirm|or|nor"
    r"|want|comfortable|suited|clear|rely|on|this"
)
_CANNOT_EXCLUDE = re.compile(
    rf"\b(?:{_OBSTACLE})(?: (?:{_BETWEEN})){{0,6}} "
    r"(?:(exclud(?:e|ing)|exclusion of|rul(?:e|ing) out|discount|dismiss)"
    r"|(excluded|ruled out|discounted|dismissed)|rule ((?:\w+ ){1,4}?)out)\b"
)
_ROUNDABOUT = re.compile(
    # "Cannot be sure that there is no effusion", and "nothing here rules out pneumonia".
    r"\b(?:(?:not|cannot|unable to|hard to|difficult to)(?: be| say| say for| say with| state with)? "
    r"(?:sure|certain|certainty|confident|confidence|guarantee)(?: that)? there (?:is|are) (?:no|not)"
    r"|not (?:allow|permit|enable) ((?:\w+ ){1,6})to be (?:\w+ly )?(?:excluded|ruled out)"
    r"|nothing (?:\w+ ){0,4}(?:rules out|excludes)"
    r"|(?:exclusion of|excluding|ruling out) ((?:\w+ ){1,6})(?:is|would be|remains) "
    r"(?:not possible|not feasible|impossible|difficult|limited))\b"
)
_HEDGING = frozenset(
    _WORD.findall(
        "exclude excludes excluded excluding exclusion out discount discounted dismiss dismissed sure "
        "certain certainty confident confidence guarantee"
    )
)


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def runs_of_words(sentence: str) -> Iterator[list[str]]:
    """The sentence's words, in several runs if it is very long."""
    text = sentence.lower().replace(" - ", " , ")
    found = _WORD.findall(text)
    if not _CONTRACTIONS.isdisjoint(found):
        found = _WORD.findall(_CONTRACTED.sub(_in_full, text))
    if not _HEDGING.isdisjoint(found):
        text = _ROUNDABOUT.sub(r"cannot exclude \1\2", " ".join(found))
        found = _CANNOT_EXCLUDE.sub(_direct_hedge, text).split()
    for start in range(0, len(found), LONGEST_SENTENCE):
        yield found[start : start + LONGEST_SENTENCE]


def _in_full(contraction: re.Match[str]) -> str:
    verb, subject = contraction.groups()
    return f"{_STEMS.get(verb, verb)} not" if verb else f"{subject} is"


def _direct_hedge(hedge: re.Match[str]) -> str:
    return "cannot be excluded" if hedge[2] else f"cannot exclude {hedge[3] or ''}"
