"""A rule labeler for the 14 observations. It needs no model and no network.

A report's layout is made plain. It is then cut into sentences, and a sentence into terms and parts. Each
mention of an observation takes its label from the cues that reach it, or from the answer in its field.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genfair.files import content_hash
from genfair.metrics.chexpert.labels import NEGATIVE, OBSERVATIONS, POSITIVE, UNCERTAIN, label_once
from genfair.metrics.chexpert.rules.fields import read_fields
from genfair.metrics.chexpert.rules.readings import Reading
from genfair.metrics.chexpert.rules.sentences import sentences
from genfair.metrics.chexpert.rules.words import runs_of_words
from genfair.progress import progress

# Among several mentions of one observation, the later in this order wins.
_PRECEDENCE = (NEGATIVE, UNCERTAIN, POSITIVE)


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


def _combine(readings: Iterable[Reading]) -> dict[str, float]:
    named: dict[str, float] = {}
    implied: dict[str, float] = {}
    for observation, value, is_sign in readings:
        found = implied if is_sign else named
        found[observation] = max(value, found.get(observation, NEGATIVE), key=_PRECEDENCE.index)
    labels = implied | named
    if all(value == NEGATIVE for name, value in labels.items() if name != "Support Devices"):
        labels["No Finding"] = POSITIVE
    return labels


def _read_sentence(sentence: str) -> list[Reading]:
    return [reading for run in runs_of_words(sentence) for reading in read_fields(run)]
