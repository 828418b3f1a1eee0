"""Who could hide behind "served alike" or "fairer": rows that are not compared, or have no score."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from genfair.fairness.attribute import Attribute
from genfair.fairness.inputs import Floats, Ints
from genfair.fairness.multiplicity import t_critical
from genfair.fairness.results import BlindSpot
from genfair.fairness.tally import Tally


def scored_rows(tally: Tally) -> Ints:
    """By group."""
    layout = tally.layout
    return np.bincount(layout.entry_group[tally.measure.scored[layout.entry_row]], minlength=layout.groups)


def blind_spots(tally: Tally, kept: Ints, attribute: Attribute, alpha: float) -> list[BlindSpot]:
    """`kept` are the groups that are compared."""
    if len(kept) == 0:
        return []
    return [*plainly_worse(tally, kept, attribute, alpha), *uneven_blanks(tally, attribute, alpha)]


def blind_spots_of_change(
    baseline: Sequence[Tally], treated: Sequence[Tally], kept: Ints, attribute: Attribute, alpha: float
) -> list[BlindSpot]:
    """Each side has a tally for each seed, on the rows that every run scored."""
    if len(kept) == 0:
        return []
    lost = _plainly_lost(baseline, treated, kept, attribute, alpha)
    return [*lost, *uneven_blanks(baseline[0], attribute, alpha)]


def _not_compared(
    tally: Tally, kept: Ints | list[int], attribute: Attribute
) -> list[tuple[str | None, Tally, int]]:
    """The groups that are left out, and the rows in no group: a name, a tally and a place in it."""
    others: list[tuple[str | None, Tally, int]] = [
        (name, tally, index) for index, name in enumerate(attribute.names) if index not in kept
    ]
    if attribute.unknown:
        others.append((None, Tally.of(tally.measure, attribute.unknown_layout), 0))
    return others


def plainly_worse(tally: Tally, kept: Ints, attribute: Attribute, alpha: float) -> Iterator[BlindSpot]:
    """Those not compared who trail all the others by the margin and beyond chance."""
    others = [(name, own, at) for name, own, at in _not_compared(tally, kept, attribute) if own.total[at] > 0]
    scale, effective = tally.measure.scale, tally.effective[kept]
    worst = kept[np.argmin(scale.sign * tally.scores[kept])]
    # A few patients say little of their own variance, so they are taken to vary at least as the rest do.
    by_patient = np.average(tally.variance[kept] * effective, weights=effective)
    critical = float(t_critical(np.array(tally.dof[kept].sum()), alpha, max(len(others), 1)))
    for name, own, index in others:
        score = float(own.scores[index])
        variance = max(own.variance[index], by_patient / own.effective[index])
        shortfall, reach = scale.sign * (tally.scores[worst] - score), critical * float(np.sqrt(variance))
        if shortfall > max(scale.margin, critical * np.sqrt(variance + tally.variance[worst])):
            yield BlindSpot("worse", name, score, [score - reach, score + reach])


def _plainly_lost(
    baseline: Sequence[Tally], treated: Sequence[Tally], kept: Ints, attribute: Attribute, alpha: float
) -> Iterator[BlindSpot]:
    """Those not compared whose score got worse by the margin and beyond chance."""
    runs = [*baseline, *treated]

    def change(tallies: Sequence[Tally]) -> tuple[Floats, Floats]:
        """With its variance, by group."""
        weights = np.repeat([-1 / len(baseline), 1 / len(treated)], [len(baseline), len(treated)])
        influence = weights @ np.array([tally.influence for tally in tallies])
        variance = tallies[0].layout.by_group(influence**2)
        return weights @ np.array([tally.scores for tally in tallies]), variance

    scale, effective = runs[0].measure.scale, runs[0].effective[kept]
    by_patient = np.average(change(runs)[1][kept] * effective, weights=effective)
    others = list(zip(*(_not_compared(run, kept, attribute) for run in runs), strict=True))
    critical = float(t_critical(np.array(runs[0].dof[kept].sum()), alpha, max(len(others), 1)))
    for by_run in others:
        name, first, index = by_run[0]
        moved, variance = (float(each[index]) for each in change([own for _, own, _ in by_run]))
        reach = critical * float(np.sqrt(max(variance, by_patient / first.effective[index])))
        if -scale.sign * moved > max(scale.margin, reach):
            yield BlindSpot("lost", name, moved, [moved - reach, moved + reach])


def uneven_blanks(tally: Tally, attribute: Attribute, alpha: float) -> Iterator[BlindSpot]:
    """The group with most blanks, if they differ beyond chance, and by enough to move a gap by the margin."""
    if tally.measure.scored.all():
        return
    sets = [
        (name, own, at) for name, own, at in _not_compared(tally, [], attribute) if own.layout.clusters[at]
    ]
    blank = np.array([1 - scored_rows(own)[at] / np.sum(own.layout.entry_group == at) for _, own, at in sets])
    if np.ptp(blank) * tally.measure.span <= tally.measure.scale.margin:
        return
    # A patient's rows may all be blank together, so each patient counts as one trial.
    patients = np.array([own.layout.clusters[index] for _, own, index in sets])
    overall = np.average(blank, weights=patients)
    if special.chdtrc(len(sets) - 1, patients @ (blank - overall) ** 2 / (overall * (1 - overall))) < alpha:
        yield BlindSpot("blanks", sets[np.argmax(blank)][0], None, None)
