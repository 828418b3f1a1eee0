"""CIDEr-D, as pycocoevalcap gives it. N-grams are weighted by their rarity in the whole data set."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from genfair.fairness import Measure, Scale
from genfair.fairness.inputs import Floats
from genfair.fairness.tally import divide
from genfair.metrics.metric import Metric, Statistics, Texts
from genfair.metrics.ngrams import HashedWords, Keys, Tokenised, chunks

ORDERS = (1, 2, 3, 4)
LENGTH_SIGMA = 6.0


@lru_cache(maxsize=2)  # Training asks again and again for its own references and for validation's.
def _document_frequencies(corpus: tuple[str, ...]) -> dict[int, tuple[Keys, Floats]]:
    """For each order, the sorted keys of the n-grams that several texts hold, and how many hold each."""
    found: dict[int, list[Keys]] = {order: [np.zeros(0, np.uint64)] for order in ORDERS}
    for rows in chunks("CIDEr's weights", corpus):
        texts = Tokenised(HashedWords().encode, corpus[rows])
        for order in ORDERS:
            keys, (counts,) = texts.counts(order)
            found[order].append(keys[counts.indices])
    frequencies: dict[int, tuple[Keys, Floats]] = {}
    for order in ORDERS:
        keys = np.concatenate(found.pop(order))
        keys.sort()
        keys, repeats = np.unique(keys[1:][keys[1:] == keys[:-1]], return_counts=True)
        frequencies[order] = keys, (repeats + 1).astype(np.float64)
    return frequencies


def _weights(ngrams: Keys, keys: Keys, frequencies: Floats, texts: int) -> Floats:
    """Inverse document frequencies. An n-gram that the corpus lacks counts as held by one text."""
    place = np.searchsorted(keys, ngrams)
    common = np.searchsorted(keys, ngrams, side="right") > place
    held_by = np.ones(len(ngrams))
    held_by[common] = frequencies[place[common]]
    return np.log(max(texts, 1) / held_by)


def _statistics(texts: Texts, names: Sequence[str]) -> Statistics:
    frequencies = _document_frequencies(tuple(texts.corpus))
    scores = np.zeros(len(texts.predictions))
    for rows in chunks("CIDEr", texts.predictions, texts.references):
        pairs = Tokenised(HashedWords().encode, texts.predictions[rows], texts.references[rows])
        for order in ORDERS:
            ngrams, (predicted, stated) = pairs.counts(order)
            squares = _weights(ngrams, *frequencies[order], len(texts.corpus)) ** 2
            norms = np.sqrt((predicted**2 @ squares) * (stated**2 @ squares))
            scores[rows] += divide((predicted.minimum(stated) * stated) @ squares, norms, 0.0)
        scores[rows] *= np.exp(-(np.subtract(*pairs.lengths) ** 2) / (2 * LENGTH_SIGMA**2))
    return {"cider": 10 * np.minimum(scores / len(ORDERS), 1)}  # Rounding must not leave the range.


_DESCRIPTION = "The n-grams that an output shares with its reference, weighted by their rarity: from 0 to 10."
_MEAN, _SCALE = partial(Measure.mean, heavy_tailed=True), Scale(range=(0.0, 10.0), margin=0.1)
METRICS = [Metric("cider", "CIDEr", _DESCRIPTION, _statistics, aggregate=_MEAN, scale=_SCALE)]
