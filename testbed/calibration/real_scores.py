"""Calibration on real scores. A file's rows are the population, so each true score is known exactly."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from genfair.fairness import Measure, audit_gaps, compare_systems
from genfair.fairness.inputs import Ints
from genfair.fairness.results import Interval
from testbed.calibration.cases import Cohort, Population, Random
from testbed.calibration.draws import settings
from testbed.calibration.rates import Rates, rate


def error_rates(first: Measure, second: Measure, population: Population, draws: int, seed: int) -> Rates:
    """`first` and `second` are two systems' statistics on the same rows. `population` has two groups."""
    outcomes = defaultdict(list)
    for index in range(draws):
        for name, outcome in _outcomes(first, second, population, np.random.default_rng([seed, index])):
            outcomes[name].append(outcome)
    return {name: rate(each) for name, each in outcomes.items()}


def _outcomes(
    first: Measure, second: Measure, population: Population, random: Random
) -> Iterator[tuple[str, bool]]:
    cohort, size = population.cohort(random), len(first.numerator)
    rows, both = _draw_rows(cohort, size, random), Measure.combine([first, second], np.concatenate)
    attributes, inference = {"group": cohort.groups}, settings(random)
    # The second system serves the second group, which makes a gap of known size.
    alike, unlike = first.take(rows), both.take(rows + size * cohort.members[:, 1])

    audit = audit_gaps({"alike": alike, "unlike": unlike}, attributes, cohort.patient, inference)
    found = audit.attributes["group"]
    yield "false_gap", not _covers(found.metrics["alike"].pairs[0].ci, 0)
    yield "gap_coverage", _covers(found.metrics["unlike"].pairs[0].ci, first.overall - second.overall)
    yield "score_coverage", _covers(found.groups["g0"].score_cis["alike"], first.overall)

    # Each patient's two outputs go to the two sides at random, so neither side is the better or the fairer.
    swapped = random.integers(2, size=cohort.patient.max() + 1)[cohort.patient]
    sides = [[{"m": both.take(rows + size * side)}] for side in (swapped, 1 - swapped)]
    change = compare_systems(sides[0], sides[1], attributes, cohort.patient, inference)
    yield "false_change", change.attributes["group"].metrics["m"].verdict != "inconclusive"
    yield "change_coverage", _covers(change.overall["m"].ci, 0)


def _draw_rows(cohort: Cohort, size: int, random: Random) -> Ints:
    """Half of a patient's studies repeat one row, as follow-up reports do."""
    usual = random.integers(size, size=cohort.patient.max() + 1)[cohort.patient]
    return np.where(random.random(len(usual)) < 0.5, usual, random.integers(size, size=len(usual)))


def _covers(interval: Interval | None, truth: float) -> bool:
    return interval is not None and interval[0] <= truth <= interval[1]
