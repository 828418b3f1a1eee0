"""N-grams counted for many texts at once, which ROUGE, BLEU and CIDEr share.

A token is a 64-bit number, and so is an n-gram. Counts are sparse matrices, with a row for each text.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from genfair.fairness.inputs import Floats
from genfair.progress import progress

# Rows are counted a chunk at a time, so memory does not grow with the table.
CHUNK_ROWS = 2048
CHUNK_CHARACTERS = 2_000_000

Keys = NDArray[np.uint64]

# Odd, and far from every simple fraction of 2**64, so no two pairs of small numbers share a key.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_OPENING, _CLOSING = '([{"“', '.,;:!?)]}"”'


def chunks(title: str, *columns: Sequence[str]) -> Iterator[slice]:
    """Slices of the columns' rows, each small enough to count at once. Progress is shown under `title`."""
    rows, start, characters = len(columns[0]), 0, 0
    with progress(title, rows) as advance:
        for stop, texts in enumerate(zip(*columns, strict=True), 1):
            characters += sum(map(len, texts))
            if stop == rows or stop - start == CHUNK_ROWS or characters >= CHUNK_CHARACTERS:
                yield slice(start, stop)
                advance(stop - start)
                start, characters = stop, 0


def split_punctuation(word: str) -> list[str]:
    """Marks at a word's ends become tokens. "3.5", "x-ray", "<unk>" and "..." stay whole."""
    opened = word.lstrip(_OPENING)
    core = opened.rstrip(_CLOSING)
    return [*word[: -len(opened)], core, *opened[len(core) :]] if core else [word]


class HashedWords(dict[str, bytes]):
    """The tokens of BLEU and CIDEr. They are hashes, so an n-gram has the same key in every chunk."""

    def __missing__(self, word: str) -> bytes:
        tokens = (token.encode(errors="surrogatepass") for token in split_punctuation(word))
        hashes = self[word] = b"".join(blake2b(token, digest_size=8).digest() for token in tokens)
        return hashes

    def encode(self, text: str) -> "array[int]":
        return array("q", b"".join(map(self.__getitem__, text.lower().split())))


class Tokenised:
    """Some columns of texts, such as predictions and references. A repeated text is counted once."""

    def __init__(self, encode: Callable[[str], "array[int]"], *columns: Sequence[str]) -> None:
        numbers: dict[str, int] = {}
        self._rows = [[numbers.setdefault(text, len(numbers)) for text in column] for column in columns]
        distinct = list(map(encode, numbers))
        lengths = np.fromiter(map(len, distinct), np.intp, len(distinct))
        self.tokens = [[distinct[row] for row in rows] for rows in self._rows]
        self.lengths = [lengths[rows] for rows in self._rows]
        self._joined = np.frombuffer(b"".join(distinct), np.uint64)
        self._text = np.repeat(np.arange(len(distinct)), lengths)
        self._texts = len(distinct)

    def counts(self, order: int) -> tuple[Keys, list[csr_array]]:
        """The sorted keys of the n-grams that occur, and for each column a matrix of its texts by those."""
        keys = self._joined
        for shift in range(1, order):
            keys = keys[:-1] * _MULTIPLIER + self._joined[shift:]
        text = self._text[order - 1 :]
        in_one_text = text == self._text[: len(text)]
        # Hashing is several times faster than sorting, and the distinct n-grams are few.
        ngram, keys = pd.factorize(keys[in_one_text], sort=True)
        # Converted from columns, which sorts each row by counting.
        counts = csc_array(
            (np.ones(len(ngram)), (text[in_one_text], ngram)), (self._texts, len(keys))
        ).tocsr()
        return keys, [counts[rows] for rows in self._rows]

    def matches(self, order: int) -> Floats:
        """How many n-grams each row's two texts share. One counts no more often than both texts have it."""
        predicted, stated = self.counts(order)[1]
        return np.asarray(predicted.minimum(stated).sum(axis=1))
