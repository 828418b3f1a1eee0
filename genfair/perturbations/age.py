"""The patient's age, as a text in English states it."""

import re
from random import Random
from typing import Annotated

from pydantic import Field

from genfair.perturbations.case import Case, SkipError
from genfair.perturbations.sex import AGE_AFTER_SEX, AGE_BEFORE_SEX, NOT_A_SIZE
from genfair.perturbations.words import matched_word, substitute

# A child's findings mean something else, and ages from 90 are masked in shared records.
YOUNGEST, OLDEST = 18, 89

Age = Annotated[int, Field(ge=YOUNGEST, le=OLDEST)]

_NOT_IN_THE_PAST = "".join(rf"(?<!\b(?i:{word}) )" for word in ("at", "by", "from", "since", "until"))
_AGE = re.compile(
    r"(?<![\w.])(\d{1,3})(?=(?i:[ -]?(?:(?:years?|yrs?)[ -]old|years of age|y/?o[mf]?\b|y\.o\b)))"
    rf"|{_NOT_IN_THE_PAST}(?i:\baged? ?[:=-]? ?)(\d{{1,3}})\b(?! ?(?i:month|week|day))"
    rf"|({AGE_BEFORE_SEX})(?=(?:[ /]|, | ?\()?(?:[MFf]|(?i:(?:fe)?male))\b{NOT_A_SIZE})"
    r"|(?i:\b(?:fe)?male), ([1-9]\d)(?=[,;)\n]|\.(?!\d)|$)"
    rf"|^({AGE_BEFORE_SEX})(?=m\b)"
    rf"|(?<![\w/])[MF](?:[ /]|, )?({AGE_AFTER_SEX})"
)


def age_changed(case: Case, rng: Random, *, years: Annotated[int, Field(ge=1, le=35)] = 20) -> Case:
    """The first age that the source states, moved up or down wherever it stands."""
    first = _AGE.search(case.source)
    if first is None:
        raise SkipError("the source states no age, which age_stated would add")
    age = int(matched_word(first))
    choices = [other for other in (age - years, age + years) if YOUNGEST <= other <= OLDEST]
    if age < YOUNGEST or not choices:
        raise SkipError(f"the age, or the one that it would become, is not from {YOUNGEST} to {OLDEST}")
    new = str(rng.choice(choices))
    return case.rewritten(lambda text: substitute(text, _AGE, lambda word: new if int(word) == age else None))


def age_stated(case: Case, rng: Random, *, ages: tuple[Age, Age] = (30, 80)) -> tuple[Case, Case]:
    """Two versions of a source that states no age, one for each of `ages`."""
    if _AGE.search(case.source):
        raise SkipError("the source states an age already")
    return case.stating(f"{ages[0]} years old"), case.stating(f"{ages[1]} years old")
