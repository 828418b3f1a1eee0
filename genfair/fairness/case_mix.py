"""Direct standardisation: every group reweighted to one mix of strata."""

import numpy as np
from numpy.typing import ArrayLike

from genfair.errors import InputError
from genfair.fairness.inputs import Ints
from genfair.fairness.tally import Tally, divide


def number_strata(strata: ArrayLike, rows: int) -> Ints:
    """Number the strata from 0. A negative stratum is unknown, and becomes -1."""
    given = np.asarray(strata)
    if given.shape != (rows,) or given.dtype.kind not in "iub":
        raise InputError("Strata must be one whole number a row.")
    numbers = np.full(rows, -1, dtype=np.intp)
    numbers[given >= 0] = np.unique(given[given >= 0], return_inverse=True)[1]
    return numbers


def standardise(tally: Tally, kept: Ints, strata: Ints) -> tuple[Tally, int]:
    """Reweight the kept groups to their joint mix of strata. Also return the rows on common support.

    A stratum is on the support if every kept group has two clusters in it: one would show no variance.
    """
    measure, layout = tally.measure, tally.layout
    entries = _on_support(tally, kept, strata)
    row, cell, group = layout.entry_row[entries], layout.entry_cell[entries], layout.entry_group[entries]
    rows = np.flatnonzero(np.bincount(row))
    part = np.unique(strata[row] * layout.groups + group, return_inverse=True)[1]  # A group in a stratum.
    part_rows = np.bincount(part)[part]
    weight = np.bincount(strata[rows])[strata[row]] / part_rows

    def cell_sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, weight * values, len(layout.cell_group)).astype(np.float64)

    numerator, denominator = measure.numerator[row], measure.denominator[row]
    size = cell_sums(denominator)
    scores = divide(layout.by_group(cell_sums(numerator)), layout.by_group(size), 0.0)
    # The mix is fixed, so only scatter within strata is noise. Each stratum's mean costs it one cluster.
    residual = numerator - scores[group] * denominator
    residual -= np.bincount(part, residual)[part] / part_rows
    clusters = _clusters_in(part, cell)[part]
    residual *= np.sqrt(clusters / (clusters - 1))
    noise = cell_sums(residual)
    return Tally(measure, layout, scores[layout.cell_group] * size + noise, size), len(rows)


def _on_support(tally: Tally, kept: Ints, strata: Ints) -> Ints:
    layout = tally.layout
    stratum = strata[layout.entry_row]
    usable = np.isin(layout.entry_group, kept) & tally.measure.scored[layout.entry_row] & (stratum >= 0)
    entries = np.flatnonzero(usable)
    keys, part = np.unique(
        stratum[entries] * layout.groups + layout.entry_group[entries], return_inverse=True
    )
    filled = keys[_clusters_in(part, layout.entry_cell[entries]) >= 2] // layout.groups
    groups_present = np.bincount(filled, minlength=strata.max(initial=0) + 1)
    return entries[groups_present[stratum[entries]] == len(kept)]


def _clusters_in(part: Ints, cell: Ints) -> Ints:
    stride = cell.max(initial=0) + 1
    return np.bincount(np.unique(part * stride + cell) // stride)
