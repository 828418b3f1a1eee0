"""One draw of each kind of calibration case, as named outcomes to be averaged over draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from genfair.fairness import Groups, Inference, Measure, audit_gaps, compare_systems
from genfair.fairness.inputs import Floats
from genfair.fairness.results import Pair
from testbed.calibration.cases import (
    CENTRE,
    COMPARE_CASES,
    GAP_CASES,
    LARGE,
    Cohort,
    Population,
    Random,
    Trial,
)

ALPHA = Inference().alpha
ERRORS_FOR_80_PERCENT = 2.8
LARGEST_SHIFT = 0.4


@dataclass(frozen=True)
class Draw:
    outcomes: dict[str, bool]
    gaps: dict[str, float]  # Estimates of real gaps, for the test that knows their variance.
    null: list[tuple[Measure, Groups]]  # The table with no true gap, for the peers.


def settings(random: Random) -> Inference:
    return Inference(seed=int(random.integers(2**32)))


def found(pairs: list[Pair]) -> bool:
    return any(pair.ci[0] > 0 or pair.ci[1] < 0 for pair in pairs)


def moved(pair: Pair, shifts: Floats) -> Pair:
    by = float(shifts[int(pair.a[1:])] - shifts[int(pair.b[1:])])
    return replace(pair, gap=pair.gap + by, ci=[bound + by for bound in pair.ci])


@cache
def shifts_of(population: Population) -> dict[str, float]:
    """No gap, and gaps each way that known variances would show 80% of the time, if the scale allows."""
    random, gaps = np.random.default_rng(0), []
    for _ in range(500):
        cohort = population.cohort(random)
        measure, members = population.measure(cohort, random), cohort.members[:, :2]
        if (totals := measure.denominator @ members).all():
            gaps.append(np.diff(measure.numerator @ members / totals))
    size = ERRORS_FOR_80_PERCENT * float(np.std(gaps) / -np.diff(population.true_shifts(1.0))[0])
    if population.kind != "mean":
        size = min(size, LARGEST_SHIFT)
    shifts = {"null": 0.0, "lower": -size}
    if len(population.patients) == 2 and CENTRE[population.kind] + size < 1:
        shifts["higher"] = size
    return shifts


def gap_draw(population: Population, random: Random) -> Draw:
    """Each shift is a metric of one audit, and is judged by its own intervals, as if audited alone."""
    cohort, shifts = population.cohort(random), shifts_of(population)
    # Adding a constant to one group's scores moves its intervals by as much, so one audit serves for all.
    moves = population.kind == "mean" and not population.overlap
    measures = {
        name: population.measure(cohort, random, shifts[name] * cohort.members[:, 0])
        for name in (["null"] if moves else shifts)
    }
    audit = audit_gaps(measures, {"group": cohort.groups}, cohort.patient, settings(random))
    results = audit.attributes["group"].metrics
    outcomes, gaps = {"false_alarms": found(results["null"].pairs)}, {}
    for name, shift in shifts.items():
        truth = population.true_shifts(shift)
        pairs = [moved(pair, truth) for pair in results["null"].pairs] if moves else results[name].pairs
        if shift and pairs:  # A draw with no interval has no coverage, and counts against power.
            outcomes[f"coverage_{name}"] = not found([moved(pair, -truth) for pair in pairs])
        if shift and len(population.patients) == 2:
            outcomes[f"power_{name}"] = found(pairs)
            gaps[name] = pairs[0].gap if pairs else np.nan
    return Draw(outcomes, gaps, [(measures["null"], cohort.groups)])


def table_attributes(cohort: Cohort, random: Random) -> dict[str, Groups]:
    """The cohort's own attribute, and two that cut across it, each with a group of 20 patients or more."""
    attributes = {"group": cohort.groups}
    for name, shares in {"sex": (0.5, 0.5), "race": (0.05, 0.1, 0.15, 0.2, 0.5)}.items():
        patients = cohort.patient.max() + 1
        group = random.permutation(
            np.searchsorted(np.cumsum(shares) * patients, np.arange(patients), "right")
        )
        attributes[name] = Cohort(
            cohort.patient, np.eye(len(shares), dtype=bool)[group[cohort.patient]]
        ).groups
    return attributes


def table_draw(random: Random) -> Draw:
    """Six independent metrics, which is the hardest case for Holm, over three attributes."""
    population = Population((20, 180, 200), spread=2.5, studies=4)
    cohort = population.cohort(random)
    sources = [population] * 3 + [replace(population, kind="f1")] * 3
    measures = {f"m{index}": source.measure(cohort, random) for index, source in enumerate(sources)}
    attributes = table_attributes(cohort, random)
    audit = audit_gaps(measures, attributes, cohort.patient, settings(random))
    verdicts = [result.verdict for each in audit.attributes.values() for result in each.metrics.values()]
    null = [(measure, groups) for measure in measures.values() for groups in attributes.values()]
    return Draw({"false_alarms": "gap" in verdicts}, {}, null)


def case_mix_draw(population: Population, random: Random) -> Draw:
    """The first group has more hard cases, and that is the whole of its gap."""
    cohort = population.cohort(random)
    hard = np.where(np.arange(sum(population.patients)) < population.patients[0], 0.7, 0.3)
    strata = random.binomial(2, hard)[cohort.patient]
    measure = population.measure(cohort, random, -0.15 * strata)
    audit = audit_gaps({"m": measure}, {"group": cohort.groups}, cohort.patient, settings(random), strata)
    adjusted = audit.attributes["group"].metrics["m"].adjusted
    assert adjusted is not None
    return Draw({"false_alarms": adjusted.p is not None and adjusted.p < ALPHA}, {}, [])


def compare_draw(trial: Trial, random: Random) -> Draw:
    cohort = trial.population.cohort(random)
    baseline, treated = ([{"m": run} for run in side] for side in trial.runs(cohort, random))
    comparison = compare_systems(baseline, treated, {"group": cohort.groups}, cohort.patient, Inference())
    result = comparison.attributes["group"].metrics["m"]
    outcomes = {"power" if trial.true_change else "false_alarms": result.verdict != "inconclusive"}
    if result.mfd.ci:
        outcomes["coverage"] = result.mfd.ci[0] <= trial.true_change <= result.mfd.ci[1]
    return Draw(outcomes, {}, [])


def compare_table_draw(random: Random) -> Draw:
    trial = Trial(LARGE, 0.2, 0.2, seeds=3, luck=0.02)
    cohort = LARGE.cohort(random)
    metrics = {f"m{index}": trial.runs(cohort, random) for index in range(2)}
    baseline, treated = (
        [{name: runs[side][seed] for name, runs in metrics.items()} for seed in range(trial.seeds)]
        for side in (0, 1)
    )
    comparison = compare_systems(
        baseline, treated, table_attributes(cohort, random), cohort.patient, Inference()
    )
    verdicts = {result.verdict for each in comparison.attributes.values() for result in each.metrics.values()}
    return Draw({"false_alarms": verdicts != {"inconclusive"}}, {}, [])


CASES: dict[str, Callable[[Random], Draw]] = {
    **{name: partial(gap_draw, population) for name, population in GAP_CASES.items()},
    "table of 18 under Holm": table_draw,
    "case mix, 40:200": partial(case_mix_draw, Population((40, 200), studies=4)),
    "case mix, F1, 100:300": partial(case_mix_draw, Population((100, 300), "f1", studies=4)),
    **{name: partial(compare_draw, trial) for name, trial in COMPARE_CASES.items()},
    "compare: table of 6 with luck": compare_table_draw,
}
