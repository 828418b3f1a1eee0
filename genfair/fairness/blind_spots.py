"""Who could hide behind "served alike": rows that are not compared, and rows that have no score."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from genfair.fairness.attribute import Attribute
from genfair.fairness.inputs import Ints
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
    return [*_plainly_worse(tally, kept, attribute, alpha), *_uneven_blanks(tally, kept, attribute, alpha)]


def _plainly_worse(tally: Tally, kept: Ints, attribute: Attribute, alpha: float) -> Iterator[BlindSpot]:
    """Groups left out, and rows in no group, that trail all the others by the margin and beyond chance."""
    others: list[tuple[str | None, Tally, int]] = [
        (name, tally, index) for index, name in enumerate(attribute.names) if index not in kept
    ]
    if attribute.unknown:
        others.append((None, Tally.of(tally.measure, attribute.unknown_layout), 0))
    others = [(name, own, index) for name, own, index in others if own.total[index] > 0]
    scale, effective = tally.measure.scale, tally.effective[kept]
    worst = kept[np.argmin(scale.sign * tally.scores[kept])]
    # A few patients say little of their own variance, so they are taken to vary at least as the rest do.
    by_patient = np.average(tally.variance[kept] * effective, weights=effective)
    critical = float(t_critical(np.array(tally.dof[kept].sum()), alpha, max(len(others), 1)))
    for name, own, index in others:
        score, variance = (
            float(own.scores[index]),
            max(own.variance[index], by_patient / own.effective[index]),
        )
        shortfall, reach = scale.sign * (tally.scores[worst] - score), critical * float(np.sqrt(variance))
        if shortfall > max(scale.margin, critical * np.sqrt(variance + tally.variance[worst])):
            yield BlindSpot("worse", name, score, [score - reach, score + reach])


def _uneven_blanks(tally: Tally, kept: Ints, attribute: Attribute, alpha: float) -> Iterator[BlindSpot]:
    """The group with most blanks, if they differ beyond chance, and by enough to move a gap by the margin."""
    rows = np.bincount(tally.layout.entry_group, minlength=tally.layout.groups)[kept]
    blank = 1 - scored_rows(tally)[kept] / rows
    if np.ptp(blank) * tally.measure.span <= tally.measure.scale.margin:
        return
    # A patient's rows may all be blank together, so each patient counts as one trial.
    patients = tally.layout.clusters[kept]
    overall = np.average(blank, weights=patients)
    if special.chdtrc(len(kept) - 1, patients @ (blank - overall) ** 2 / (overall * (1 - overall))) < alpha:
        yield BlindSpot("blanks", attribute.names[kept[np.argmax(blank)]], None, None)
