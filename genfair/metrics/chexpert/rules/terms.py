"""Words to terms: the longest known phrase at each place, with the part that it plays."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from genfair.metrics.chexpert.rules import cues, vocabulary
from genfair.metrics.chexpert.rules.words import words


class Role(Enum):
    FINDING = auto()
    SUBJECT = auto()
    DESCRIPTION = auto()
    CUE = auto()
    AFFIRMATION = auto()
    CHANGE = auto()
    DETAIL = auto()
    VERB = auto()
    LINK = auto()
    PLACE = auto()
    PRONOUN = auto()
    JOINT = auto()


class Meaning(NamedTuple):
    role: Role
    kind: str = ""
    observations: tuple[str, ...] = ()
    looks: str = ""  # Where a cue finds its findings: "next", "last" or "either".


@dataclass(slots=True)
class Term:
    """A meaning at words `start` to `stop` of a sentence."""

    role: Role
    kind: str
    observations: tuple[str, ...]
    looks: str
    start: int
    stop: int
    first_word: str


def find_terms(sentence: list[str]) -> list[Term]:
    root = _phrase_tree()
    terms = []
    covered = 0
    for start, word in enumerate(sentence):
        if word not in root or start < covered:
            continue
        node, meaning, stop = root[word], None, start + 1
        while node is not None:
            if None in node:
                meaning, covered = node[None], stop
            node = node.get(sentence[stop]) if stop < len(sentence) else None
            stop += 1
        if meaning:
            role, kind, observations, looks = meaning
            terms.append(Term(role, kind, observations, looks, start, covered, word))
    return terms


def expand(phrases: str) -> Iterator[tuple[str, ...]]:
    """Every phrase that a list in the vocabulary's notation stands for."""
    for phrase in re.split(r"[,\n]", phrases):
        for parts in product(*(part.split("|") for part in re.split(r"[{}]", phrase))):
            if found := words("".join(parts)):
                yield tuple(found)


def lexicon() -> Iterator[tuple[str, Meaning | None]]:
    yield cues.NEUTRAL, None
    for observation, phrases in vocabulary.FINDINGS.items():
        yield phrases, Meaning(Role.FINDING, "specific", (observation,))
    for observation, phrases in vocabulary.GENERAL_FINDINGS.items():
        yield phrases, Meaning(Role.FINDING, "general", (observation,))
    for observations, phrases in vocabulary.DOUBLE_FINDINGS.items():
        yield phrases, Meaning(Role.FINDING, "specific", observations)
    yield vocabulary.EDEMA_SIGNS, Meaning(Role.FINDING, "sign", ("Edema",))
    # "Other" has no column. It only stands in the way of No Finding.
    yield vocabulary.OTHER_DISEASES, Meaning(Role.FINDING, "specific", ("Other",))
    yield vocabulary.OTHER_FINDINGS, Meaning(Role.FINDING, "other")
    yield cues.SAME_FINDING, Meaning(Role.FINDING, "same")
    yield cues.EXTUBATION, Meaning(Role.FINDING, "gone", ("Support Devices",))
    for role, table in _TABLES.items():
        for kind, phrases in table.items():
            yield phrases, Meaning(role, kind)
    for (kind, looks), phrases in _CUES.items():
        yield phrases, Meaning(Role.CUE, kind, looks=looks)


_TABLES = {
    Role.SUBJECT: {
        **vocabulary.SUBJECTS,
        "site": vocabulary.OTHER_SITES,
        "hardware": vocabulary.HARDWARE,
        "tip": vocabulary.DEVICE_PARTS,
    },
    Role.DESCRIPTION: vocabulary.DESCRIPTIONS,
    Role.AFFIRMATION: {"": cues.AFFIRMS},
    Role.CHANGE: {"": cues.CHANGES},
    Role.DETAIL: {"grade": cues.GRADES, "specifier": cues.SPECIFIERS, "article": cues.ARTICLE},
    Role.VERB: {"": cues.VERBS, "there": cues.THERE_IS},
    Role.PRONOUN: {"": cues.PRONOUNS},
    Role.LINK: {"": cues.LINKS, "cause": cues.CAUSES},
    Role.PLACE: {"inside": cues.INSIDE, "near": cues.NEAR},
    Role.JOINT: {"end": cues.ENDS, "with": cues.WITH, "and": cues.AND, "or": cues.OR, "versus": cues.VERSUS},
}
_CUES = {
    ("denial", "next"): cues.DENIES_NEXT,
    ("denial", "last"): cues.DENIES_LAST,
    ("resolution", "next"): cues.RESOLVES_NEXT,
    ("resolution", "either"): cues.RESOLVES,
    ("hedge", "next"): cues.HEDGES_NEXT,
    ("hedge", "last"): cues.HEDGES_LAST,
    ("hedge", "either"): cues.HEDGES,
    ("differential", "next"): cues.OPENS_DIFFERENTIAL,
    ("aside", "next"): cues.SETS_ASIDE_NEXT,
    ("aside", "last"): cues.SETS_ASIDE_LAST,
    ("removal", "next"): cues.REMOVES_NEXT,
    ("removal", "either"): cues.REMOVES,
}


@cache
def _phrase_tree() -> dict[str | None, Any]:
    """Nested dictionaries, a word a level. The key None holds the meaning of a phrase that ends there."""
    root: dict[str | None, Any] = {",": {None: Meaning(Role.JOINT, "comma")}}
    for phrases, meaning in lexicon():
        for phrase in expand(phrases):
            node = root
            for word in phrase:
                node = node.setdefault(word, {})
            node[None] = meaning
    return root
