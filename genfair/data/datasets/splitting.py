"""Two ways to split examples: for a small table, and for a large collection."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import pandas as pd

from genfair.data.datasets.base import Example, Shares
from genfair.data.splits import SPLITS, assign_splits
from genfair.data.tables import read_table


def split_linked(examples: Sequence[Example], seed: int, shares: Shares) -> list[Example]:
    """Exact shares, with no patient and no source in two splits."""
    if not examples:
        return []
    splits = assign_splits(read_table(pd.DataFrame(examples, dtype=object)), seed, shares)
    return [example | {"split": split} for example, split in zip(examples, splits, strict=True)]


def split_by_patient(examples: Iterable[Example], seed: int, shares: Shares | None) -> Iterator[Example]:
    """Replace a published split, if `shares` are given, and keep it as `official_split`.

    Equal sources do not link patients here: among many reports, templates would chain most patients into
    one set. A patient's split depends on no other row, so it is the same in every task and cohort.
    """
    if shares is None:
        yield from examples
        return
    edges = list(accumulate(shares))[:-1]
    for example in examples:
        digest = hashlib.sha256(f"{seed} {example.get('patient_id') or example['id']}".encode()).digest()
        split = SPLITS[bisect_right(edges, int.from_bytes(digest[:6]) / 2**48)]
        yield example | {"split": split, "official_split": example["split"]}
