"""What a run of prose says of each observation."""

from typing import NamedTuple

from genfair.metrics.chexpert.labels import NEGATIVE, UNCERTAIN
from genfair.metrics.chexpert.rules.mentions import Mention, find_mentions
from genfair.metrics.chexpert.rules.parts import Part, split_parts
from genfair.metrics.chexpert.rules.scope import cues_by_word
from genfair.metrics.chexpert.rules.terms import find_terms
from genfair.metrics.chexpert.rules.words import LONGEST_SENTENCE, words


class Reading(NamedTuple):
    observation: str
    value: float
    is_sign: bool  # Only a sign of it was named.


def parts_of(run: list[str]) -> list[Part]:
    return split_parts(find_terms([*run, "."]), len(run))


def names_finding(text: str) -> bool:
    return bool(text) and bool(read_prose(words(text)[:LONGEST_SENTENCE]))


def read_prose(run: list[str]) -> list[Reading]:
    parts = parts_of(run)
    mentions = find_mentions(parts)
    cues = cues_by_word(parts) if mentions else {}
    readings = []
    for mention in mentions:
        reached = cues.get(mention.term.start, set())
        value = _value(mention, reached)
        if value is not None:
            vague = value == UNCERTAIN and _is_one_kind_of_cause(mention, reached)
            readings.append(
                Reading("Other" if vague else mention.observation, value, mention.term.kind == "sign")
            )
    return readings


def _is_one_kind_of_cause(mention: Mention, cues: set[str]) -> bool:
    """In "edema, infection or inflammation", infection is a kind of cause, and no diagnosis of pneumonia."""
    is_infection = mention.observation == "Pneumonia" and mention.term.kind == "general"
    return is_infection and (mention.in_or_list or "differential" in cues)


def _value(mention: Mention, cues: set[str]) -> float | None:
    is_device = mention.observation == "Support Devices"
    if "aside" in cues:
        return None
    if "denial" in cues or "resolution" in cues or (is_device and "removal" in cues):
        return NEGATIVE
    # A hedge near a device is about its position: "the line may end in the azygos vein".
    if mention.value == NEGATIVE or is_device:
        return mention.value
    if "hedge" in cues or "differential" in cues or ("alternative" in cues and "no change" not in cues):
        return UNCERTAIN
    return mention.value
