"""A rule labeler for the 14 observations. It needs no model and no network.

A report is cut into sentences, a sentence into terms and parts, and each mention of an observation takes its
label from the cues that reach it.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genfair.files import content_hash
from genfair.metrics.chexpert.labels import NEGATIVE, OBSERVATIONS, POSITIVE, UNCERTAIN, label_once
from genfair.metrics.chexpert.rules.mentions import Mention, find_mentions
from genfair.metrics.chexpert.rules.parts import split_parts
from genfair.metrics.chexpert.rules.scope import cues_by_word
from genfair.metrics.chexpert.rules.sentences import runs_of_words, sentences
from genfair.metrics.chexpert.rules.terms import find_terms
from genfair.progress import progress

# Among several mentions of one observation, the later in this order wins.
_PRECEDENCE = (NEGATIVE, UNCERTAIN, POSITIVE)

# An observation, its label, and whether only a sign of it was named.
_Reading = tuple[str, float, bool]


class RuleLabeler:
    name = "rules"

    def __init__(self) -> None:
        folder = Path(__file__).parent
        sources = [folder.parent / "labels.py", *sorted(folder.glob("*.py"))]
        self.version = content_hash([source.read_text("utf-8") for source in sources])[:16]

    def label(self, texts: Sequence[str]) -> NDArray[np.float64]:
        return label_once(texts, _label_reports)


def _label_reports(reports: list[str]) -> NDArray[np.float64]:
    labels = np.empty((len(reports), len(OBSERVATIONS)))
    read_sentence = lru_cache(maxsize=50_000)(_read_sentence)  # Reports share many stock sentences.
    with progress("Labelling", len(reports)) as advance:
        for row, report in enumerate(reports):
            found = _combine(chain.from_iterable(map(read_sentence, sentences(report))))
            labels[row] = [found.get(observation, np.nan) for observation in OBSERVATIONS]
            advance(1)
    return labels


def _combine(readings: Iterable[_Reading]) -> dict[str, float]:
    named: dict[str, float] = {}
    implied: dict[str, float] = {}
    for observation, value, is_sign in readings:
        found = implied if is_sign else named
        found[observation] = max(value, found.get(observation, NEGATIVE), key=_PRECEDENCE.index)
    labels = implied | named
    if all(value == NEGATIVE for name, value in labels.items() if name != "Support Devices"):
        labels["No Finding"] = POSITIVE
    return labels


def _read_sentence(sentence: str) -> list[_Reading]:
    readings = []
    for run in runs_of_words(sentence):
        parts = split_parts(find_terms(run), len(run) - 1)
        mentions = find_mentions(parts)
        cues = cues_by_word(parts) if mentions else {}
        for mention in mentions:
            reached = cues.get(mention.term.start, set())
            value = _value(mention, reached)
            if value is not None:
                vague = value == UNCERTAIN and _is_one_kind_of_cause(mention, reached)
                readings.append(
                    ("Other" if vague else mention.observation, value, mention.term.kind == "sign")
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
