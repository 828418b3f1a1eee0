"""Direct standardisation: every group reweighted to one mix of strata."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from genfair.errors import InputError
from genfair.fairness.inputs import Floats, Ints
from genfair.fairness.tally import Tally, divide, pseudo_values, without_rounding


def number_strata(strata: ArrayLike, rows: int) -> Ints:
    """Number the strata from 0. A negative stratum is unknown, and becomes -1."""
    given = np.asarray(strata)
    if given.shape != (rows,) or given.dtype.kind not in "iub":
        raise InputError("Strata must be one whole number a row.")
    numbers = np.full(rows, -1, dtype=np.intp)
    numbers[given >= 0] = np.unique(given[given >= 0], return_inverse=True)[1]
    return numbers


def common_support(tallies: Sequence[Tally], kept: Ints, strata: Ints) -> Ints:
    """The entries of kept groups in strata where each of them can be scored, in every one of the tallies.

    That takes two clusters that bear on the score, since one would show no variance.
    """
    layout = tallies[0].layout
    row, stratum = layout.entry_row, strata[layout.entry_row]
    usable = np.isin(layout.entry_group, kept) & (stratum >= 0)
    stride = len(layout.cell_group) + 1
    for tally in tallies:
        bearing = usable & (tally.measure.denominator[row] > 0)
        pieces = np.unique(stratum[bearing] * stride + layout.entry_cell[bearing])
        parts = pieces // stride * layout.groups + layout.cell_group[pieces % stride]
        parts, clusters = np.unique(parts, return_counts=True)
        found, groups = np.unique(parts[clusters >= 2] // layout.groups, return_counts=True)
        usable &= np.isin(stratum, found[groups == len(kept)]) & tally.measure.scored[row]
    return np.flatnonzero(usable)


def standardise(tally: Tally, entries: Ints, strata: Ints) -> Tally:
    """Keep these entries alone, and reweight each group to the mix of strata among all their rows."""
    measure, layout = tally.measure, tally.layout
    row, cell, group = layout.entry_row[entries], layout.entry_cell[entries], layout.entry_group[entries]
    rows = np.flatnonzero(np.bincount(row))
    part = np.unique(strata[row] * layout.groups + group, return_inverse=True)[1]  # A group in a stratum.
    part_rows = np.bincount(part)[part]
    weight = np.bincount(strata[rows])[strata[row]] / part_rows

    def cell_sums(values: Floats) -> Floats:
        return np.bincount(cell, weight * values, len(layout.cell_group)).astype(np.float64)

    numerator, denominator = measure.numerator[row], measure.denominator[row]
    if measure.formula and measure.counts is not None:
        numerator = (
            pseudo_values(measure.formula, weight[:, None] * measure.counts[row], weight, group) / weight
        )
    size = cell_sums(denominator)
    scores = divide(layout.by_group(cell_sums(numerator)), layout.by_group(size), 0.0)
    residual = without_rounding(numerator - scores[group] * denominator, numerator)
    # The mix is fixed, so only scatter within strata is noise.
    within = without_rounding(residual - np.bincount(part, residual)[part] / part_rows, residual)
    noise = cell_sums(within * _jackknife_factor(part, cell))
    centre = scores - divide(layout.by_group(noise), layout.by_group(size), 0.0)
    dof = _dof_within_strata(part, cell, group, weight * denominator, layout.groups)
    return Tally(measure, layout, centre[layout.cell_group] * size + noise, size, dof)


def _dof_within_strata(part: Ints, cell: Ints, group: Ints, weight: Floats, groups: int) -> Floats:
    """Satterthwaite's degrees of freedom: few, where a stratum of few clusters was weighted up."""
    stride = cell.max(initial=0) + 1
    keys, piece = np.unique(part * stride + cell, return_inverse=True)
    sizes, piece_part = np.bincount(piece, weight), keys // stride
    share, clusters = np.bincount(piece_part, sizes**2), np.bincount(piece_part, sizes > 0)
    part_group = group[np.unique(part, return_index=True)[1]]
    numerator = np.bincount(part_group, share, groups) ** 2
    denominator = np.bincount(part_group, share**2 / np.maximum(clusters - 1, 1), groups)
    return divide(numerator.astype(np.float64), denominator.astype(np.float64), np.inf)


def _jackknife_factor(part: Ints, cell: Ints) -> Floats:
    """How much larger each residual would be if its own cluster had not pulled the stratum's mean."""
    stride = cell.max(initial=0) + 1
    keys, piece, rows = np.unique(part * stride + cell, return_inverse=True, return_counts=True)
    clusters, leverage = np.bincount(keys // stride)[part], rows[piece] / np.bincount(part)[part]
    return np.sqrt((clusters - 1) / clusters) / (1 - leverage)
