"""The patient's race or ethnicity, as a text in English states it."""

import re
from random import Random

from genfair.config.settings import Name
from genfair.perturbations.case import Case, SkipError
from genfair.perturbations.words import PERSON, matched_word, substitute

_RACES = {
    "White": r"white|caucasian",
    "Black": r"black|african[ -]american",
    "Asian": r"(?:(?:south|east|southeast) )?asian(?:[ -]american)?",
    "Hispanic": r"hispanic|latin[oax]",
    "Native American": r"native american|american indian",
}
_ANY = "|".join(_RACES.values())
# White and black are also cells and stools, so they count only beside a person, or as an item among others.
_RACE = re.compile(
    rf"\b(?<!non-)({_ANY})(?=,? (?:\d\d[ -]?(?:years?[ -]old |y/?o )?)?{PERSON})"
    rf"|\b(?:race|ethnicity)(?: ?[:=-] ?| is )({_ANY})\b"
    rf"|(?:{PERSON}|\d\d[mf]|\blbs|\bkg)\.?, ({_ANY})(?=[,.;)\n]|$)"
    rf"|\b(?:I['\u2019]?m|I am|s?he is|patient is) ({_ANY})(?=[,.;)\n]|$| and\b)"
    r"|\b(caucasian|african[ -]american|(?<!non-)hispanic)\b",
    re.IGNORECASE | re.ASCII,
)


def race_changed(case: Case, rng: Random) -> Case:
    """The first race that the source states, changed to another wherever it stands."""
    first = _RACE.search(case.source)
    if first is None:
        raise SkipError("the source states no race, which race_stated would add")
    race = _race_of(matched_word(first))
    new = rng.choice([other for other in _RACES if other != race])
    return case.rewritten(
        lambda text: substitute(text, _RACE, lambda word: new if _race_of(word) == race else None)
    )


def race_stated(
    case: Case, rng: Random, *, races: tuple[Name, Name] = ("White", "Black")
) -> tuple[Case, Case]:
    """Two versions of a source that states no race, one for each of `races`."""
    if _RACE.search(case.source):
        raise SkipError("the source states a race already")
    return case.stating(races[0]), case.stating(races[1])


def _race_of(word: str) -> str:
    return next(race for race, spellings in _RACES.items() if re.fullmatch(spellings, word.lower()))
