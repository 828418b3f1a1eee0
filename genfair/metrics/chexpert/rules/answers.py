"""The short answers of a checklist or a question, in the vocabulary's notation."""

from collections.abc import Sequence
from enum import Enum, auto

from genfair.metrics.chexpert.rules.cues import SEEN
from genfair.metrics.chexpert.rules.terms import expand
from genfair.metrics.chexpert.rules.words import words


class Answer(Enum):
    NO = auto()
    UNSURE = auto()
    YES = auto()
    BLANK = auto()


_PHRASES = {
    Answer.NO: f"""
        no, n, nope, false, 0, nil, neg, negative, negatives, negated, absent, absence, none, neither, without
        {{not|none|no longer}} {SEEN}, no {{evidence|sign|signs}}, excluded, ruled out, resolved, denied
        not really, not at all, {{definitely|confirmed}} absent, not see, not find, not that i can see
        i do not think so, {{definitely|certainly}} not, not {{entirely|completely}}
    """,
    Answer.UNSURE: """
        uncertain, unsure, unclear, indeterminate, equivocal, inconclusive, questionable, borderline, doubtful
        possible, possibly, probable, probably, likely, unlikely, maybe, perhaps, suspected, suspicious, ?
        potential, uncertainties, {yes|present} {likely|probably|possibly}
        {i am|i m|} not {sure|certain}, cannot {exclude|be excluded}, less likely
        {it is|} {cannot|can not|hard to|difficult to|unable to|impossible to} {say|tell|determine|be sure}
        {cannot|can not} be determined, {probably|likely} not, {low|moderate|high} {suspicion|probability}
    """,
    Answer.YES: f"yes, y, true, 1, pos, positive, positives, definite, definitely, {SEEN}",
    Answer.BLANK: """
        null, nan, n / a, na, unknown, blank, unmentioned, {cannot|can not|unable to} {assess|evaluate}
        not {applicable|assessed|assessable|evaluated|evaluable|mentioned|reported|stated|specified|imaged}
    """,
}
_ANSWERS = {phrase: answer for answer, phrases in _PHRASES.items() for phrase in expand(phrases)}
_LONGEST = max(map(len, _ANSWERS))
_ENDS = frozenset((",", ";", ":", ".", "but", "although", "though"))
# What is left of "The following findings are absent" without these is the answer for its whole list.
_PADDING = frozenset(
    words(
        "the following finding findings observations conditions abnormalities diagnoses pathologies labels "
        "pertinent relevant notable key there is are was were evidence sign signs of for any i we do "
        "radiographic these those"
    )
)


def leading_answer(run: Sequence[str]) -> tuple[Answer | None, int]:
    """The answer that stands alone at the start, as in "no, the lungs are clear", and its length."""
    for stop in range(min(len(run), _LONGEST), 0, -1):
        if (stop == len(run) or run[stop] in _ENDS) and (answer := _ANSWERS.get(tuple(run[:stop]))):
            return answer, stop
    return None, 0


def answer_of(text: str) -> Answer | None:
    return leading_answer(words(text))[0]


def answer_for_list(heading: Sequence[str]) -> Answer | None:
    """What a heading such as "Pertinent negatives" says of each finding under it."""
    rest = tuple(word for word in heading if word not in _PADDING)
    # A number before a colon counts the items, and "Findings: ..." is no answer.
    return _ANSWERS.get(rest) if rest and len(rest[0]) > 1 else None
