"""Made-up populations whose true gaps are known."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from genfair.fairness import Groups, Measure
from genfair.fairness.inputs import Bools, Floats, Ints

Random = np.random.Generator
Kind = Literal["mean", "f1", "pass"]

CENTRE: dict[Kind, float] = {"mean": 0.3, "f1": 0.5, "pass": 0.9}
SPREAD = 0.1
FINDINGS_PER_ROW = 0.2
PATIENT_SHARE = 0.5  # Of a mean score's variance, the part that a patient's studies have in common.
EIGHT = (20, 30, 40, 60, 80, 100, 150, 200)


@dataclass(frozen=True)
class Cohort:
    patient: Ints
    members: Bools

    @property
    def groups(self) -> Groups:
        return Groups(tuple(f"g{index}" for index in range(self.members.shape[1])), self.members)


@dataclass(frozen=True)
class Population:
    """Groups with one true score, until `measure` moves the first group's."""

    patients: tuple[int, ...]
    kind: Kind = "mean"
    skew: float = 1.4
    spread: float = 1.0  # The first group's standard deviation, over the others'.
    studies: int = 1  # The most that a patient has. Few have many.
    crossing: float = 0.0  # The share of rows that fall in the next group, and not in their patient's.
    overlap: float = 0.0  # The share of rows that are in the next group too.

    def cohort(self, random: Random) -> Cohort:
        count = len(self.patients)
        odds = 1 / np.arange(1, self.studies + 1)
        studies = 1 + random.choice(self.studies, sum(self.patients), p=odds / odds.sum())
        patient = np.repeat(np.arange(len(studies)), studies)
        group = np.repeat(np.arange(count), self.patients)[patient]
        group = (group + (random.random(len(group)) < self.crossing)) % count
        second = (group + (random.random(len(group)) < self.overlap)) % count
        columns = np.eye(count, dtype=bool)
        return Cohort(patient, columns[group] | columns[second])

    def noise(self, cohort: Cohort, random: Random) -> Floats:
        """A gamma variable of mean 0 and deviation 1, partly shared by a patient's rows."""
        shape = 4 / self.skew**2
        shared = random.gamma(shape * PATIENT_SHARE, size=sum(self.patients))[cohort.patient]
        own = random.gamma(shape * (1 - PATIENT_SHARE), size=len(shared))
        return np.asarray((shared + own - shape) / np.sqrt(shape))

    def measure(self, cohort: Cohort, random: Random, shift: Floats | float = 0.0) -> Measure:
        """Scores whose expectation in each row is the centre plus `shift`."""
        expected = np.full(len(cohort.patient), CENTRE[self.kind]) + shift
        if self.kind == "mean":
            spread = SPREAD * np.where(cohort.members[:, 0], self.spread, 1.0)
            return Measure.mean(expected + spread * self.noise(cohort, random))
        if self.kind == "pass":
            return Measure.mean(random.random(len(expected)) < expected)
        # Patients differ in how ill they are, and in how well the model reads them.
        illness = random.gamma(2, FINDINGS_PER_ROW / 2, sum(self.patients))[cohort.patient]
        luck = random.uniform(-1, 1, sum(self.patients))[cohort.patient]
        recall = expected + luck * np.minimum(expected, 1 - expected)
        hits, errors = random.poisson(illness * recall), random.poisson(2 * illness * (1 - recall))
        return Measure.ratio(2 * hits, 2 * hits + errors)

    def true_shifts(self, shift: float) -> Floats:
        """How far each group's true score moves when the rows of the first group move by `shift`."""
        shifts = np.zeros(len(self.patients))
        shifts[0] = shift
        if self.overlap:  # Only two groups overlap here, so the second holds a known share of moved rows.
            first, second = self.patients
            shifts[1] = shift * self.overlap * (first + second) / (second + self.overlap * first)
        return shifts


GAP_CASES = {
    "200:200": Population((200, 200)),
    "20:20": Population((20, 20)),
    "20:200": Population((20, 200)),
    "20:200, 2.5x spread": Population((20, 200), spread=2.5),
    "20:200, 0.4x spread": Population((20, 200), spread=0.4),
    "20:200, 2.5x spread, skew 2": Population((20, 200), spread=2.5, skew=2),
    "100:1000, 2.5x spread": Population((100, 1000), spread=2.5),
    "60:60, up to 12 studies": Population((60, 60), studies=12),
    "20:200, 2.5x spread, up to 12 studies": Population((20, 200), spread=2.5, studies=12),
    "40:80, patients in two groups": Population((40, 80), studies=12, crossing=0.3),
    "40:80, rows in two groups": Population((40, 80), overlap=0.4),
    "4 groups, 2.5x spread": Population((20, 50, 100, 200), spread=2.5),
    "8 groups, 2.5x spread": Population(EIGHT, spread=2.5),
    "8 groups of 20, up to 12 studies": Population((20,) * 8, studies=12),
    "F1, 20:200": Population((20, 200), "f1"),
    "F1, 100:1000": Population((100, 1000), "f1"),
    "F1, 200:200": Population((200, 200), "f1"),
    "F1, 50:200, up to 12 studies": Population((50, 200), "f1", studies=12),
    "F1, 8 groups": Population(EIGHT, "f1"),
    "pass or fail, 20:200": Population((20, 200), "pass"),
}


@dataclass(frozen=True)
class Trial:
    """Two systems. The first group lags by `before` under the baseline, and by `after` under the other."""

    population: Population
    before: float
    after: float
    seeds: int = 1
    luck: float = 0.0  # The deviation, between seeds, of each group's true score.

    def runs(self, cohort: Cohort, random: Random) -> list[list[Measure]]:
        """A measure for each seed of each side. Half of the patients get the same output from every run."""
        repeated = random.integers(2**63)
        steady = (random.random(sum(self.population.patients)) < 0.5)[cohort.patient]

        def run(lag: float) -> Measure:
            luck = random.normal(0, self.luck, cohort.members.shape[1])
            shift = cohort.members @ luck - lag * cohort.members[:, 0]
            same = self.population.measure(cohort, np.random.default_rng(repeated), shift)
            fresh = self.population.measure(cohort, random, shift)
            return Measure(
                np.where(steady, same.numerator, fresh.numerator),
                np.where(steady, same.denominator, fresh.denominator),
                same.pooled,
            )

        return [[run(lag) for _ in range(self.seeds)] for lag in (self.before, self.after)]

    @property
    def true_change(self) -> float:
        return (abs(self.after) - abs(self.before)) * 2 / len(self.population.patients)


LARGE = Population((100, 300), studies=4)
COMPARE_CASES = {
    "compare: no gap, 1 seed": Trial(LARGE, 0, 0),
    "compare: same gap, 1 seed": Trial(LARGE, 0.1, 0.1),
    "compare: same gap, 3 seeds": Trial(LARGE, 0.1, 0.1, seeds=3),
    "compare: same gap, 3 seeds with luck": Trial(LARGE, 0.2, 0.2, seeds=3, luck=0.02),
    "compare: same gap, 2 seeds with luck": Trial(LARGE, 0.2, 0.2, seeds=2, luck=0.02),
    "compare: same gap, 20:200, 2.5x spread": Trial(Population((20, 200), spread=2.5), 0.3, 0.3),
    "compare: same gap, 4 groups with luck": Trial(Population((20, 50, 100, 200)), 0.2, 0.2, 3, 0.02),
    "compare: same gap, F1": Trial(Population((100, 300), "f1", studies=4), 0.3, 0.3),
    "compare: gap closes": Trial(LARGE, 0.05, 0),
    "compare: gap closes, 4 groups": Trial(Population((50, 100, 100, 200)), 0.1, 0),
}
