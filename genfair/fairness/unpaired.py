"""Two samples of different rows, such as two periods or two hospitals.

Each group is split by side, and all parts lie in one tally. So both sides share the floors on variance and
the case mix, and a patient with rows on both sides links them as one in two groups would.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from genfair.fairness.attribute import Attribute
from genfair.fairness.blind_spots import plainly_worse, uneven_blanks
from genfair.fairness.case_mix import common_support, standardise
from genfair.fairness.change import ComparedScores
from genfair.fairness.inputs import Bools, Floats, Groups, Ints
from genfair.fairness.multiplicity import t_critical
from genfair.fairness.rare import tail_variance
from genfair.fairness.results import BlindSpot
from genfair.fairness.tally import Tally, divide, unseen_difference, variance_floor

# Skew alone leaves at least 3 degrees of freedom. Beyond that, it is the work of the floors on variance.
LARGEST_SQUARED_SKEW = 1 / 3


class UnpairedAttribute(Attribute):
    """Its sizes are of both sides together, and a group is too small if it is so on either.

    `by_side` has the baseline's groups and its rows in no group, and then the same for the treated side.
    """

    def __init__(self, groups: Groups, clusters: Ints, min_group: int, is_treated: Bools) -> None:
        super().__init__(groups, clusters, min_group)
        members = np.column_stack([groups.members, self.memberships == 0])
        labels = [*groups.names, "in no group"]
        names = tuple(f"{label} ({side})" for side in ("baseline", "treated") for label in labels)
        parts = np.hstack([members & ~is_treated[:, None], members & is_treated[:, None]])
        self.by_side, self.is_treated = Attribute(Groups(names, parts), clusters, min_group), is_treated
        self.treated = Attribute(Groups(groups.names, groups.members[is_treated]), clusters[is_treated], 1)
        self._is_small = self.by_side.layout.clusters.reshape(2, -1)[:, :-1] < min_group
        for name, is_small in zip(self.names, self._is_small.T, strict=True):
            self.sizes[name] = replace(self.sizes[name], too_small=bool(is_small.any()))

    def all_compared(self, kept: Ints) -> bool:
        """A group that is large enough on one side counts, or a side could gain by not holding it."""
        return bool(np.delete(self._is_small.all(axis=0), kept).all())


class UnpairedSides:
    """The `Sides` of such a comparison. The first `runs` of the tallies hold each side's seeds."""

    def __init__(self, tallies: Sequence[Tally], runs: tuple[int, int], attribute: UnpairedAttribute) -> None:
        self.tallies, self._runs, self._attribute = tallies, runs, attribute
        self.scale, self._width = tallies[0].measure.scale, len(attribute.names) + 1
        scores = np.array([tally.scores for tally in tallies]).reshape(len(tallies), 2, self._width)
        self._with_unknown = [scores[:count, side] for side, count in enumerate(runs)]
        self.scores = [side[:, :-1] for side in self._with_unknown]
        before, after = (np.mean([tally.influence for tally in tallies[:count]], axis=0) for count in runs)
        self.influence = np.where(tallies[0].layout.cell_group < self._width, before, after)
        self.effective = np.mean([tally.effective for tally in tallies], axis=0)

    def parts(self, kept: Ints) -> Ints:
        """The places of these groups in the tallies: on the baseline, and then on the treated side."""
        return np.concatenate([kept, kept + self._width])

    def comparable(self, min_group: int) -> Ints:
        large = np.reshape([tally.comparable(min_group) for tally in self.tallies], (-1, self._width))
        return np.flatnonzero(large[:, :-1].all(axis=0))

    def compared(self, kept: Ints) -> "UnpairedScores":
        return UnpairedScores(self, kept)

    def at_equal_mix(self, kept: Ints, strata: Ints) -> Self | None:
        if not len(support := common_support(self.tallies, self.parts(kept), strata)):
            return None
        weighted = [standardise(tally, support, strata) for tally in self.tallies]
        return type(self)(weighted, self._runs, self._attribute)

    def steps(self, kept: Ints) -> Floats:
        """The treated side may have missed failures, or the baseline its best patients."""
        steps = np.mean([tally.steps(self.parts(kept)) for tally in self.tallies], axis=0)
        worse, better = steps[:: self.scale.sign]
        return np.asarray(np.maximum(better[: len(kept)], worse[len(kept) :]))

    def blind_spots(self, kept: Ints, alpha: float) -> list[BlindSpot]:
        """Also those who are `worse` on the treated side, since the baseline may not hold them at all."""
        if len(kept) == 0:
            return []
        attribute = self._attribute
        spots = {spot.group: spot for spot in self._plainly_lost(kept, alpha)}
        for tally in self.tallies[: self._runs[1]]:
            treated = Tally.of(tally.measure.take(attribute.is_treated), attribute.treated.layout)
            for spot in plainly_worse(treated, kept, attribute.treated, alpha):
                spots.setdefault(spot.group, spot)
        return [*spots.values(), *uneven_blanks(self.tallies[0], attribute.by_side, alpha)]

    def _plainly_lost(self, kept: Ints, alpha: float) -> Iterator[BlindSpot]:
        """Those not compared whose score got worse by the margin and beyond chance."""
        first, parts = self.tallies[0], self.parts(kept)
        variance = first.layout.by_group(self.influence**2)
        by_patient = np.average((variance * self.effective)[parts], weights=self.effective[parts])
        errors = np.sqrt(np.maximum(variance, by_patient / self.effective).reshape(2, -1).sum(axis=0))
        changes = self._with_unknown[1].mean(axis=0) - self._with_unknown[0].mean(axis=0)
        others = np.setdiff1d(np.flatnonzero(~np.isnan(changes)), kept)
        critical = t_critical(np.array(first.dof[parts].sum()), alpha, max(len(others), 1))
        names = [*self._attribute.names, None]
        for index in others:
            moved, reach = float(changes[index]), float(critical * errors[index])
            if -self.scale.sign * moved > max(self.scale.margin, reach):
                yield BlindSpot("lost", names[index], moved, [moved - reach, moved + reach])


class UnpairedScores(ComparedScores):
    def __init__(self, sides: UnpairedSides, kept: Ints) -> None:
        self.seeds = [side[:, kept] for side in sides.scores]
        parts, layout, influence = sides.parts(kept), sides.tallies[0].layout, sides.influence
        measures, effective = [tally.measure for tally in sides.tallies], sides.effective[parts]
        self._dof = np.mean([tally.dof[parts] for tally in sides.tallies], axis=0)
        self._covariance = layout.covariance(influence, influence)[np.ix_(parts, parts)]
        own = self._covariance.diagonal().copy()
        tail = partial(tail_variance, influence, layout.cell_group, parts, effective)
        self._floor = variance_floor(own, effective, max(measures, key=lambda each: each.modal_share), tail)
        # A group that is small on one side is also taken to vary at least as it does on both together.
        by_patient = np.average((own * effective).reshape(2, -1), axis=0, weights=effective.reshape(2, -1))
        self._excess = np.maximum(np.maximum(own, np.tile(by_patient, 2) / effective) - self._floor, 0)
        np.fill_diagonal(self._covariance, self._floor + self._excess)
        self._unseen = unseen_difference(own, effective, measures) / 2
        # A small group cannot show its own skew, so that of all groups' patients stands in.
        skews = divide(layout.by_group(influence**3)[parts], own**1.5, 0.0) * np.sqrt(effective)
        self._third_moments = np.average(skews, weights=effective) * self._excess**1.5 / np.sqrt(effective)

    def _from_patients(self, weights: Floats, baseline: float, treated: float) -> tuple[Floats, Floats]:
        both = np.hstack([baseline * weights, treated * weights])
        squares = both**2
        variance = np.maximum(((both @ self._covariance) * both).sum(axis=1), squares @ self._unseen)
        apart = squares @ self._covariance.diagonal()
        # Satterthwaite: the floor is known from all groups' clusters, and the excess from a group's own.
        noise = squares**2 @ (self._excess**2 / self._dof) + (squares @ self._floor) ** 2 / self._dof.sum()
        # By Edgeworth's expansion, skew widens a t statistic as 1 / skew^2 degrees of freedom would.
        squared_skew = np.minimum((both**3 @ self._third_moments / apart**1.5) ** 2, LARGEST_SQUARED_SKEW)
        return variance, np.minimum(1 / (noise / apart**2 + squared_skew), self._dof.sum())
