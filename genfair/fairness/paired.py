"""Two systems on the same patients: intervals for what changed, from patients and seeds together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize

from genfair.fairness.gaps import pairs_of
from genfair.fairness.inputs import Floats, Ints
from genfair.fairness.multiplicity import t_critical, t_tail
from genfair.fairness.rare import tail_variance
from genfair.fairness.tally import ROUNDING, Tally, unseen_variance, variance_floor, without_rounding

SMALLEST_P = 1e-16


@dataclass(frozen=True)
class Contrasts:
    """Weighted sums of scores, with their standard errors and degrees of freedom."""

    value: Floats
    error: Floats
    dof: Floats

    def bounds(self, alpha: float, looks: int = 1) -> Floats:
        """A row of lower bounds and a row of upper bounds."""
        reach = t_critical(self.dof, alpha, looks) * self.error
        return np.array([self.value - reach, self.value + reach])

    def signs(self, alpha: float) -> Floats:
        """The sign of each value where simultaneous intervals settle it, and 0 elsewhere."""
        low, high = self.bounds(alpha, looks=len(self.value))
        return np.where((low > 0) | (high < 0), np.sign(self.value), 0.0)


class PairedScores:
    """The kept groups' scores under each seed of two systems, and how they vary with the patients drawn.

    Variances are held for each group's change (treated less baseline) and level (their midpoint),
    so that a floor on either leaves the other alone.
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
        # Outputs that stayed the same may differ for unseen patients, by about as much as patients differ.
        move = 2 * math.sqrt(np.average(levels * effective, weights=effective))
        span = max(tally.measure.span for tally in tallies)
        self.unseen = unseen_variance(
            span if most_discrete.nearly_constant or not move else min(move, span), effective
        )
        of_change, of_level = (
            tail_variance(each, tallies[0].layout.cell_group, kept, effective) for each in (change, level)
        )
        np.fill_diagonal(self.of_change, np.max([self.of_change.diagonal(), self.unseen, of_change], axis=0))
        floor = variance_floor(levels, effective, most_discrete, of_level)
        np.fill_diagonal(self.of_level, np.maximum(levels, floor))

    def contrasts(self, weights: Floats, baseline: float, treated: float) -> Contrasts:
        """A contrast for each row of weights over groups, with one factor on each system's scores."""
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
        parts = [(patients, 1 / ((by_group / apart[:, None]) ** 2 / self.dof).sum(axis=1))]
        value = np.zeros(len(weights))
        for factor, scores in zip((baseline, treated), self.seeds, strict=True):
            by_seed = factor * scores @ weights.T
            value += by_seed.mean(axis=0)
            if len(scores) > 1:
                parts.append((by_seed.var(axis=0, ddof=1) / len(scores), len(scores) - 1))
        variance = np.sum([part for part, _ in parts], axis=0)
        satterthwaite = 1 / np.sum([(part / variance) ** 2 / dof for part, dof in parts], axis=0)
        return Contrasts(value, np.sqrt(variance), satterthwaite)

    def changes(self) -> Contrasts:
        return self.contrasts(np.eye(len(self.dof)), baseline=-1, treated=1)


@dataclass(frozen=True)
class MfdChange:
    """Bounds on the change in MFD.

    Where both systems' gaps have one settled sign, the change in |gap| is linear, and those pairs form one
    contrast. For any other pair it is sign(d s) min(|d|, |s|), with d the difference of the two gaps and s
    their sum. That is monotone in each, so it is bounded at the corners of their two intervals.
    """

    settled: Contrasts
    differences: Contrasts
    sums: Contrasts
    pairs: int
    baseline_has_gap: bool

    @classmethod
    def of(cls, scores: PairedScores, alpha: float) -> Self:
        groups = np.eye(len(scores.dof))
        first, second = pairs_of(len(groups))
        pairs = groups[first] - groups[second]
        before = scores.contrasts(pairs, baseline=1, treated=0).signs(alpha)
        after = scores.contrasts(pairs, baseline=0, treated=1).signs(alpha)
        signs = np.where(before == after, before, 0.0)
        pooled = (signs @ pairs)[None] if signs.any() else pairs[:0]
        return cls(
            settled=scores.contrasts(pooled, baseline=-1, treated=1),
            differences=scores.contrasts(pairs[signs == 0], baseline=-1, treated=1),
            sums=scores.contrasts(pairs[signs == 0], baseline=1, treated=1),
            pairs=len(pairs),
            baseline_has_gap=bool(before.any()),
        )

    def bounds(self, alpha: float) -> tuple[float, float]:
        difference, total = self.differences.bounds(alpha)[:, None], self.sums.bounds(alpha)[None]
        corners = np.sign(difference * total) * np.minimum(np.abs(difference), np.abs(total))
        low, high = self.settled.bounds(alpha).sum(axis=1)
        low, high = low + corners.min(axis=(0, 1)).sum(), high + corners.max(axis=(0, 1)).sum()
        return float(low / self.pairs), float(high / self.pairs)

    def p(self) -> float:
        """The smallest alpha at which the bounds exclude zero."""
        if not len(self.sums.value):
            return float(t_tail(self.settled.dof, np.abs(self.settled.value) / self.settled.error, 1)[0])

        def clearance(log_alpha: float) -> float:
            low, high = self.bounds(math.exp(log_alpha))
            return max(low, -high)

        least, most = math.log(SMALLEST_P), -1e-9
        if clearance(most) <= 0:
            return 1.0
        if clearance(least) > 0:
            return SMALLEST_P
        return math.exp(optimize.brentq(clearance, least, most, xtol=1e-8))
