"""Two systems on the same patients."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from genfair.fairness.attribute import Attribute
from genfair.fairness.blind_spots import blind_spots_of_change
from genfair.fairness.case_mix import common_support, standardise
from genfair.fairness.change import ComparedScores
from genfair.fairness.inputs import Floats, Ints
from genfair.fairness.rare import tail_variance
from genfair.fairness.results import BlindSpot
from genfair.fairness.tally import ROUNDING, Tally, unseen_difference, variance_floor, without_rounding


class PairedSides:
    """The `Sides` of a comparison on the same rows. Each has a tally for each seed."""

    def __init__(self, baseline: Sequence[Tally], treated: Sequence[Tally], attribute: Attribute) -> None:
        self._sides, self._runs, self._attribute = (baseline, treated), [*baseline, *treated], attribute
        self.scale = baseline[0].measure.scale
        self.scores = [np.array([tally.scores for tally in side]) for side in self._sides]

    def comparable(self, min_group: int) -> Ints:
        return np.flatnonzero(np.all([tally.comparable(min_group) for tally in self._runs], axis=0))

    def compared(self, kept: Ints) -> "PairedScores":
        return PairedScores(*self._sides, kept)

    def at_equal_mix(self, kept: Ints, strata: Ints) -> Self | None:
        if not len(support := common_support(self._runs, kept, strata)):
            return None
        baseline, treated = ([standardise(tally, support, strata) for tally in side] for side in self._sides)
        return type(self)(baseline, treated, self._attribute)

    def steps(self, kept: Ints) -> Floats:
        worse = int(self.scale.lower_is_better)
        return np.asarray(np.mean([tally.steps(kept)[worse] for tally in self._sides[1]], axis=0))

    def blind_spots(self, kept: Ints, alpha: float) -> list[BlindSpot]:
        return blind_spots_of_change(*self._sides, kept, self._attribute, alpha)


class PairedScores(ComparedScores):
    """Variances are held for each group's change (treated less baseline) and level (their midpoint).

    A floor on either then leaves the other alone.
    """

    def __init__(self, baseline: Sequence[Tally], treated: Sequence[Tally], kept: Ints) -> None:
        tallies = [*baseline, *treated]
        self.seeds = [np.array([tally.scores[kept] for tally in side]) for side in (baseline, treated)]
        before, after = (np.mean([tally.influence for tally in side], axis=0) for side in (baseline, treated))
        change, level = without_rounding(after - before, after), (after + before) / 2
        effective = np.mean([tally.effective[kept] for tally in tallies], axis=0)
        self.dof = np.mean([tally.dof[kept] for tally in tallies], axis=0)

        def covariance(left: Floats, right: Floats) -> Floats:
            return tallies[0].layout.covariance(left, right)[np.ix_(kept, kept)]

        self.of_change, self.of_level = covariance(change, change), covariance(level, level)
        self.between = covariance(change, level)
        most_discrete = max((tally.measure for tally in tallies), key=lambda measure: measure.modal_share)
        levels = self.of_level.diagonal()
        self.unseen = unseen_difference(levels, effective, [tally.measure for tally in tallies])
        tail = partial(tail_variance, group=tallies[0].layout.cell_group, kept=kept, effective=effective)
        changes = np.max([self.of_change.diagonal(), self.unseen, tail(change)], axis=0)
        np.fill_diagonal(self.of_change, changes)
        floor = variance_floor(levels, effective, most_discrete, partial(tail, level))
        np.fill_diagonal(self.of_level, np.maximum(levels, floor))

    def _from_patients(self, weights: Floats, baseline: float, treated: float) -> tuple[Floats, Floats]:
        on_change, on_level = (treated - baseline) / 2, treated + baseline
        covariance = (
            on_change**2 * self.of_change
            + on_level**2 * self.of_level
            + on_change * on_level * (self.between + self.between.T)
        )
        by_group = weights**2 * np.maximum(covariance.diagonal(), ROUNDING * self.of_change.diagonal())
        apart = by_group.sum(axis=1)
        patients = ((weights @ covariance) * weights).sum(axis=1)
        patients = np.where(patients > ROUNDING * apart, patients, weights**2 @ self.unseen)
        return patients, 1 / ((by_group / apart[:, None]) ** 2 / self.dof).sum(axis=1)
