"""Rows summed by cluster and group, and the scores and jackknife variances that follow from the sums."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from genfair.errors import InputError
from genfair.fairness.inputs import Bools, Floats, Formula, Groups, Ints, Measure
from genfair.fairness.rare import MISSABLE_PATIENTS, tail_variance

ROUNDING = 1e-10
# The share that a sample can miss is taken as two standard errors.
UNSEEN_PATIENTS = MISSABLE_PATIENTS / 2


def number_clusters(clusters: ArrayLike, measures: Iterable[Measure], attributes: Iterable[Groups]) -> Ints:
    """Number the clusters in the order of their ids, so that the order of rows cannot matter."""
    ids = np.asarray(clusters)
    lengths = {len(measure.numerator) for measure in measures} | {len(each.members) for each in attributes}
    if ids.ndim != 1 or lengths - {len(ids)}:
        raise InputError("Metrics, attributes and clusters must have the same number of rows.")
    return np.unique(ids, return_inverse=True)[1]


def divide(numerator: Floats, denominator: Floats | Ints, otherwise: float = np.nan) -> Floats:
    quotient = np.full(np.broadcast(numerator, denominator).shape, otherwise)
    np.divide(numerator, denominator, out=quotient, where=denominator > 0)
    return quotient


@dataclass(frozen=True, eq=False)
class Layout:
    """Where rows go. An entry is one row in one group, and a cell is one cluster in one group.

    Cells are sorted by group, then cluster. Memory grows with the entries, not with rows times groups.
    """

    groups: int
    entry_row: Ints
    entry_cell: Ints
    cell_group: Ints
    cell_cluster: Ints

    @classmethod
    def of(cls, members: Bools, clusters: Ints) -> Self:
        row, group = np.nonzero(members)
        stride = clusters.max(initial=0) + 1
        cells, entry_cell = np.unique(group * stride + clusters[row], return_inverse=True)
        return cls(members.shape[1], row, entry_cell, cells // stride, cells % stride)

    @cached_property
    def entry_group(self) -> Ints:
        return self.cell_group[self.entry_cell]

    @cached_property
    def clusters(self) -> Ints:
        return np.bincount(self.cell_group, minlength=self.groups)

    @cached_property
    def shares_clusters(self) -> bool:
        return bool(np.bincount(self.cell_cluster).max(initial=0) > 1)

    def by_cell(self, entries: Floats | Bools) -> Floats:
        return np.bincount(self.entry_cell, entries, len(self.cell_group)).astype(np.float64, copy=False)

    def by_group(self, cells: Floats | Bools) -> Floats:
        return np.bincount(self.cell_group, cells, self.groups).astype(np.float64, copy=False)

    def covariance(self, left: Floats, right: Floats) -> Floats:
        """Between groups, from each cell's influence on two scores. Only shared clusters link groups."""
        if not self.shares_clusters:
            return np.diag(self.by_group(left * right))
        starts = np.concatenate([[0], np.cumsum(self.clusters)])
        first, second = (sparse.csr_array((each, self.cell_cluster, starts)) for each in (left, right))
        return np.asarray((first @ second.T).toarray(), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Tally:
    """One measure's sums in each cell of a layout."""

    measure: Measure
    layout: Layout
    numerator: Floats
    denominator: Floats
    max_dof: Floats | float = np.inf

    @classmethod
    def of(cls, measure: Measure, layout: Layout) -> Self:
        rows = layout.entry_row
        numerator, size = layout.by_cell(measure.numerator[rows]), layout.by_cell(measure.denominator[rows])
        if measure.formula and measure.counts is not None:
            counts = np.column_stack([layout.by_cell(column) for column in measure.counts[rows].T])
            numerator = pseudo_values(measure.formula, counts, size, layout.cell_group)
        return cls(measure, layout, numerator, size)

    @cached_property
    def total(self) -> Floats:
        return self.layout.by_group(self.denominator)

    @cached_property
    def scores(self) -> Floats:
        return divide(self.layout.by_group(self.numerator), self.total)

    @cached_property
    def informative(self) -> Floats:
        """The number of clusters that bear on each group's score."""
        return self.layout.by_group(self.denominator > 0)

    @cached_property
    def effective(self) -> Floats:
        """Kish's effective number of clusters, which is lower where a few hold most of the data."""
        return divide(self.total**2, self.layout.by_group(self.denominator**2))

    @cached_property
    def dof(self) -> Floats:
        """The degrees of freedom of each group's variance.

        A ratio has no bootstrap to notice a few heavy clusters, so it counts them by their share of variance.
        """
        clusters = self.effective
        if self.measure.pooled:
            squares = self.denominator**2
            clusters = divide(self.layout.by_group(squares) ** 2, self.layout.by_group(squares**2))
        return np.maximum(np.minimum(clusters - 1, self.max_dof), 1)

    @cached_property
    def residual(self) -> Floats:
        expected = np.nan_to_num(self.scores)[self.layout.cell_group] * self.denominator
        return without_rounding(self.numerator - expected, expected)

    @cached_property
    def influence(self) -> Floats:
        """How far dropping each cell moves its group's score. The squares sum to the variance (jackknife)."""
        group = self.layout.cell_group
        shrink = np.sqrt(divide(self.informative - 1, self.informative, 0.0))
        return divide(self.residual, self.total[group] - self.denominator, 0.0) * shrink[group]

    @cached_property
    def variance(self) -> Floats:
        return self.layout.by_group(self.influence**2)

    def floor(self, kept: Ints) -> Floats:
        """The least variance to believe of each kept group."""
        tail = partial(tail_variance, self.influence, self.layout.cell_group, kept, self.effective[kept])
        return variance_floor(self.variance[kept], self.effective[kept], self.measure, tail)

    def steps(self, kept: Ints) -> Floats:
        """How far one more patient could move each kept group's score: a row for down, and one for up."""
        return np.abs(np.subtract.outer(self.measure.ends, self.scores[kept])) / self.effective[kept]

    def comparable(self, min_group: int) -> Bools:
        """The groups with enough clusters, of which at least two bear on the score."""
        clusters = self.layout.clusters if self.measure.pooled else self.informative
        return (clusters >= min_group) & (self.informative >= 2)


def pseudo_values(formula: Formula, counts: Floats, size: Floats, group: Ints) -> Floats:
    """A numerator for each unit, with which a corpus score can be treated as the ratio of it to `size`.

    In each group that ratio equals the corpus score, and leaving one unit out moves both alike. So the
    jackknife, the bootstrap and the paired comparison need to know ratios alone.
    """
    sums = np.column_stack([np.bincount(group, column) for column in counts.T])[group].astype(np.float64)
    score, total = formula(sums), np.bincount(group, size)[group]
    residual = without_rounding(score - formula(np.maximum(sums - counts, 0)), score) * (total - size)
    return np.asarray(score * size + residual - size * np.bincount(group, residual)[group] / total)


def without_rounding(difference: Floats, size: Floats) -> Floats:
    """Zero those differences that are only rounding, so that a constant sample is seen to be constant."""
    return np.where(np.abs(difference) > ROUNDING * np.abs(size), difference, 0.0)


def unseen_variance(span: float, effective: Floats) -> Floats:
    """What stands in for the variance of a sample that shows none. It is at most a fair coin's."""
    return span**2 * np.minimum(UNSEEN_PATIENTS**2 / effective, 0.25) / effective


def unseen_difference(variance: Floats, effective: Floats, measures: Sequence[Measure]) -> Floats:
    """The least variance of a difference between systems on the same patients.

    Outputs that are the same may differ for unseen patients, by about as much as patients differ.
    """
    move = 2 * math.sqrt(np.average(variance * effective, weights=effective))
    span = max(measure.span for measure in measures)
    is_steady = not move or any(measure.nearly_constant for measure in measures)
    return unseen_variance(span if is_steady else min(move, span), effective)


def variance_floor(
    variance: Floats, effective: Floats, measure: Measure, tail: Callable[[], Floats]
) -> Floats:
    """The least variance to believe of each group, which is usually that of the `tail` it could miss.

    For a discrete or heavy-tailed measure it is what the group would have if its patients varied as those of
    all groups do. A constant group gets that too, and no less than the rule of three allows. `tail` sorts
    all patients, so it is called only where it is used.
    """
    pooled = np.average(variance * effective, weights=effective) / effective
    constant = (variance == 0) | measure.nearly_constant
    unseen = np.maximum(pooled, unseen_variance(measure.span, effective))
    return np.where(constant, unseen, pooled if measure.needs_pooled_variance else tail())
