"""ROUGE F1, equal to `rouge-score`'s with stemming.

Each word is stemmed once and becomes an integer. N-grams are then matched for many pairs at once.
"""

import re
import string
import sys
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq

from genfair.errors import InputError, suggest
from genfair.metrics.metric import Metric, Statistics, Texts
from genfair.metrics.ngrams import Tokenised, chunks

FAMILY = "ROUGE"
KINDS = ("rougeL", "rougeLsum", "rouge1", "rouge2")

_KEPT = (string.ascii_lowercase + string.digits).encode()
_OTHERS_TO_SPACE = bytes(byte if byte in _KEPT else ord(" ") for byte in range(256))
_NOT_LETTER_OR_DIGIT = re.compile(r"[\W_]+")


def rouge_scores(
    predictions: Sequence[str], references: Sequence[str], kinds: Sequence[str]
) -> dict[str, NDArray[np.float64]]:
    """Each prediction's F1 against its reference, for each kind. `rougeLsum` splits at newlines only."""
    for kind in kinds:
        if kind not in KINDS:
            raise InputError(f"'{kind}' is not a kind of ROUGE. {suggest(kind, KINDS)}")
    scores = {kind: np.zeros(len(predictions)) for kind in kinds}
    vocabulary = _Vocabulary()
    for rows in chunks(FAMILY, predictions, references):
        chunk = _Chunk(predictions[rows], references[rows], vocabulary)
        for kind, values in scores.items():
            values[rows] = chunk.f1(kind)
    return scores


def _statistics(texts: Texts, kinds: Sequence[str]) -> Statistics:
    return rouge_scores(texts.predictions, texts.references, kinds)


_DESCRIPTION = "The words that an output shares with its reference: F1 with stemming, from 0 to 1."
METRICS = [
    Metric(kind, kind.replace("rouge", "ROUGE-"), _DESCRIPTION, _statistics, family=FAMILY) for kind in KINDS
]


def token_counts(texts: Sequence[str]) -> NDArray[np.int64]:
    """Each text's length in ROUGE's tokens."""
    counts = {text: len(_words(text)) for text in set(texts)}
    return np.array([counts[text] for text in texts], dtype=np.int64)


def untokenisable(texts: Sequence[str]) -> NDArray[np.bool_]:
    """Which texts lose all or most of their letters: ROUGE keeps only a-z and 0-9."""
    lost = {text for text in set(texts) if _mostly_lost(text)}
    return np.array([text in lost for text in texts], dtype=np.bool_)


def _mostly_lost(text: str) -> bool:
    return not text.isascii() and 2 * sum(map(len, _words(text))) < len(_NOT_LETTER_OR_DIGIT.sub("", text))


def _words(text: str) -> list[bytes]:
    return text.lower().encode("ascii", "replace").translate(_OTHERS_TO_SPACE).split()


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # Takes a second or more.

    return lru_cache(maxsize=200_000)(PorterStemmer().stem)


class _Vocabulary(dict[bytes, bytes]):
    """Numbers the words. Those with one stem share a number, kept as bytes because those join fastest."""

    def __init__(self) -> None:
        self.stems: dict[str, int] = {}

    def __missing__(self, word: bytes) -> bytes:
        stem = _stemmer()(word.decode()) if len(word) > 3 else word.decode()
        number = self[word] = self.stems.setdefault(stem, len(self.stems)).to_bytes(8, sys.byteorder)
        return number

    def encode(self, text: str) -> "array[int]":
        return array("q", b"".join(map(self.__getitem__, _words(text))))


class _Chunk:
    """Some pairs of texts, tokenised."""

    def __init__(
        self, predictions: Sequence[str], references: Sequence[str], vocabulary: _Vocabulary
    ) -> None:
        self.pairs = list(zip(predictions, references, strict=True))
        self.vocabulary = vocabulary
        self.texts = Tokenised(self.vocabulary.encode, predictions, references)

    def f1(self, kind: str) -> NDArray[np.float64]:
        order = 2 if kind == "rouge2" else 1
        if kind == "rougeL":
            hits = np.array(list(map(LCSseq.similarity, *self.texts.tokens)))
        elif kind == "rougeLsum":
            hits = np.array([self._summary_hits(row) for row in range(len(self.pairs))])
        else:
            hits = self.texts.matches(order)
        # The operations come in rouge-score's order, so that the results are equal to the last bit.
        precision, recall = (hits / np.maximum(length - order + 1, 1) for length in self.texts.lengths)
        f1: NDArray[np.float64] = 2 * precision * recall / np.where(hits > 0, precision + recall, 1)
        return f1

    def _summary_hits(self, row: int) -> int:
        """Reference tokens that lie on a longest common subsequence of their line and any predicted line."""
        prediction, reference = self.pairs[row]
        predicted, stated = (column[row] for column in self.texts.tokens)
        if "\n" not in prediction and "\n" not in reference:
            return LCSseq.similarity(predicted, stated)
        predicted_lines = [self.vocabulary.encode(line) for line in set(prediction.split("\n"))]
        matched: Counter[int] = Counter()
        for line in map(self.vocabulary.encode, reference.split("\n")):
            matched.update(line[position] for position in _union_lcs(line, predicted_lines))
        return (matched & Counter(predicted)).total()


def _union_lcs(reference: Sequence[int], predictions: Sequence[Sequence[int]]) -> set[int]:
    """The positions in `reference` of one longest common subsequence with each prediction.

    Which one matters, so ties break as in rouge-score. A column of the usual table is held as one integer,
    whose bit i is clear where the length grows at reference token i.
    """
    places: dict[int, int] = {}
    for position, token in enumerate(reference):
        places[token] = places.get(token, 0) | 1 << position
    union = set()
    for prediction in predictions:
        column, columns = -1, []
        for token in prediction:
            matches = column & places.get(token, 0)
            column = (column + matches) | (column - matches)
            columns.append(column)
        i, j = len(reference) - 1, len(prediction) - 1
        while i >= 0 and j >= 0:
            if reference[i] == prediction[j]:
                union.add(i)
                i, j = i - 1, j - 1
            elif columns[j] >> i & 1:
                i -= 1
            else:
                j -= 1
    return union
