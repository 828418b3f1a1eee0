"""Splits that share no patient and no source, and a count of what a user's own splits share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from genfair.config.recipe import FoldSettings
from genfair.data import names
from genfair.data.columns import patient_column, patient_ids
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.progress import warn
from genfair.seeds import derive_seed

SPLITS = ("train", "validation", "test")
DEFAULT_SHARES = (0.8, 0.1, 0.1)


@dataclass(frozen=True)
class Leaks:
    """How many of the test split's distinct patients and sources are also in training."""

    patients: int
    sources: int


def split_names(table: Table) -> list[str]:
    """Each row's split in the spelling of SPLITS, and "" where the table names none of them."""
    return list(map(names.split_of, table.optional_text("split")))


def read_splits(table: Table) -> list[str]:
    """As `split_names`, but every row must have a split."""
    splits = split_names(table)
    if "" in splits:
        raise InputError(
            f"{table.where(splits.index(''))}: 'split' is empty or unknown. Use train, validation or test, "
            "or remove the column to have the rows split for you."
        )
    return splits


def assign_splits(table: Table, seed: int = 0, shares: Sequence[float] = DEFAULT_SHARES) -> list[str]:
    """A split for each row, whatever their order. Rows linked by a patient or a source get the same one."""
    component, sizes, order = _linked_sets(table, seed, min(share for share in shares if share))
    return [SPLITS[index] for index in _cut(sizes, order, np.array(shares))[component]]


def assign_fold(table: Table, fold: FoldSettings, seed: int = 0) -> list[str]:
    """As `assign_splits`, for one fold. Over all its indexes, each row is in the test split exactly once."""
    component, sizes, order = _linked_sets(table, seed, 1 / fold.count)
    folds_ahead = (_cut(sizes, order, np.full(fold.count, 1 / fold.count)) - fold.index) % fold.count
    # Validation comes from the next folds in turn, so that the folds validate on different rows.
    rest = order[np.argsort(folds_ahead[order], kind="stable")][np.count_nonzero(folds_ahead == 0) :]
    shares = np.array([fold.validation_share, 1 - fold.validation_share])
    chosen = np.full(len(sizes), "test", dtype=object)
    chosen[rest] = np.where(_cut(sizes[rest], np.arange(len(rest)), shares), "train", "validation").tolist()
    return list(chosen[component])


def leaks(table: Table, cluster: str | None) -> Leaks:
    """Counts are zero for what the table does not say: it may lack splits, patients or sources.

    `cluster` is the audit's column of patients, which is checked as well as the usual one.
    """
    if table.find("split") is None:
        return Leaks(0, 0)
    splits = split_names(table)

    def count_shared(values: Sequence[object]) -> int:
        pairs = set(zip(values, splits, strict=True))
        return sum((value, "train") in pairs for value, split in pairs if value and split == "test")

    columns = (patient_column(table), cluster and table.find(cluster))
    patients = max(count_shared(patient_ids(table, column)) for column in columns)
    return Leaks(patients, count_shared([_normalized(source) for source in _sources(table)]))


def _linked_sets(
    table: Table, seed: int, smallest_share: float
) -> tuple[NDArray[np.int32], NDArray[np.intp], NDArray[np.intp]]:
    """Each row's set of rows linked by patients or sources, each set's size, and the sets in seeded order."""
    texts = map(_normalized, _portable_sources(table))
    hashes = np.array([derive_seed(f"{seed} {text}") for text in texts], dtype=np.uint64)
    sources = np.unique(hashes, return_inverse=True)[1]
    component = _components(sources.tolist(), patient_ids(table, patient_column(table)))
    sizes = np.bincount(component)
    # A set's smallest hash tends to be small if the set is large, so it is hashed again.
    smallest = np.full(len(sizes), np.iinfo(np.uint64).max, dtype=np.uint64)
    np.minimum.at(smallest, component, hashes)
    order = np.argsort(np.array([derive_seed(value) for value in smallest.tolist()], dtype=np.uint64))
    if sizes.max() > max(len(table) * smallest_share, 10):
        warn(
            "%s: %d of %d rows are linked by patients or equal sources, and share a split, "
            "so the splits may be uneven. Add a 'split' column to choose them yourself.",
            table.name,
            sizes.max(),
            len(table),
        )
    return component, sizes, order


def _sources(table: Table) -> list[str]:
    """Each row's source text, or else its images."""
    texts, images = table.optional_text("source"), table.optional_text("images")
    return [text.strip() or paths for text, paths in zip(texts, images, strict=True)]


def _portable_sources(table: Table) -> list[str]:
    """As `_sources`, but images are named by the smallest id that has them, since paths can change."""
    if table.find("images") is None:
        return table.text("source")
    smallest_id = dict(sorted(zip(table.text("images"), table.text("id"), strict=True), reverse=True))
    return [smallest_id.get(source, source) for source in _sources(table)]


def _cut(sizes: NDArray[np.intp], order: NDArray[np.intp], shares: NDArray[np.float64]) -> NDArray[np.intp]:
    """Each linked set's split: sets of like size are taken in `order`, and cut at `shares` of their rows.

    Large sets are templates, mostly of normal studies. Cut along with the rest, they would bunch in one
    split and change its case mix. The smaller sets make up for what the larger ones miss.
    """
    chosen = np.empty(len(sizes), dtype=np.intp)
    filled = np.zeros(len(shares))
    scale = np.log2(sizes).astype(int)
    for level in np.unique(scale)[::-1]:
        sets = order[scale[order] == level]
        rows = sizes[sets]
        wanted = np.maximum(shares * (filled.sum() + rows.sum()) - filled, 0)
        middles = (np.cumsum(rows) - rows / 2) / rows.sum()
        chosen[sets] = np.searchsorted(np.cumsum(wanted / wanted.sum())[:-1], middles, side="right")
        filled += np.bincount(chosen[sets], weights=rows, minlength=len(shares))
    return chosen


def _normalized(source: str) -> str:
    return " ".join(source.casefold().split())


def _components(sources: list[int], patients: list[str]) -> NDArray[np.int32]:
    """Each row's connected component, in the graph of sources where a patient links all of theirs."""
    first_source: dict[str, int] = {}
    linked = [
        first_source.setdefault(patient, source) if patient else source
        for source, patient in zip(sources, patients, strict=True)
    ]
    size = max(sources) + 1
    graph = coo_array((np.ones(len(sources)), (sources, linked)), shape=(size, size))
    return connected_components(graph, directed=False)[1][sources]
