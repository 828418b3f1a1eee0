"""What the references' findings can tell training, with no group label."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np
from numpy.typing import NDArray

Findings = Callable[[Sequence[str]], NDArray[np.bool_]]
"""A row a text and a column an observation, No Finding first."""

# An observation counts as at least this share of the commonest, so that a handful of reports cannot dominate.
_RAREST = 0.02
_SENTENCE_END = re.compile(r"(?<=[^\d\s]\.)\s+")
_NUMBER = re.compile(r"^\d\.\s*")
_MOST_EDITS = 2


def rarity_weights(present: NDArray[np.bool_], power: float) -> NDArray[np.float64]:
    """Weights of mean 1. Each goes by the example's rarest observation, as its frequency to `-power`."""
    counts = present.sum(0)
    rarity = np.maximum(counts / max(counts.max(), 1), _RAREST) ** -power
    weights = np.maximum((present * rarity).max(1), 1)
    return np.asarray(weights / weights.mean())


def edited_references(
    sources: Sequence[str], references: Sequence[str], findings: Findings, kinds: Collection[str]
) -> list[list[str]]:
    """Each reference, and versions of it with a finding dropped, or one added from the source."""
    present = findings(references)
    normal = Counter(text for text, row in zip(references, present, strict=True) if row[0]).most_common(1)
    split = {
        text: [_NUMBER.sub("", one) for one in _SENTENCE_END.split(text)] for text in {*sources, *references}
    }
    sentences = sorted({one for own in split.values() for one in own})
    stated = dict(zip(sentences, findings(sentences)[:, 1:], strict=True))
    edited = []
    for source, reference, row in zip(sources, references, present[:, 1:], strict=True):
        own, texts = split[reference], [reference]
        if "drop" in kinds and row.any():
            texts += [text for text, _ in normal]
            rests = ([one for one in own if one is not other] for other in own if stated[other].any())
            texts += [" ".join(rest) for rest in rests if rest][:_MOST_EDITS]
        if "add" in kinds:
            texts += [f"{one} {reference}" for one in split[source] if (stated[one] & ~row).any()][
                :_MOST_EDITS
            ]
        edited.append(texts)
    return edited
