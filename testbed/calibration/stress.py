"""Made-up stress tests whose true figure lies exactly at the threshold."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

from genfair.config.specification import Priority
from genfair.fairness.inputs import Floats, Ints
from genfair.fairness.stability import Claim, PairedDesign
from genfair.robustness.measures import PairedValues

Sample = tuple[PairedDesign, Floats, Floats]
# The shares of no to no, no to yes, yes to no, and yes to yes. The rate of yes rises by 0.1.
DECISIONS = np.array([0.37, 0.13, 0.03, 0.47])
BITS = float(stats.entropy(DECISIONS, np.outer([0.5, 0.5], [0.4, 0.6]).ravel(), base=2))


def _visits(chance: Generator, patients: int) -> Ints:
    """Each case's patient, who has 3 cases on average."""
    return np.repeat(np.arange(patients), chance.geometric(1 / 3, patients))


def _single(patient: Ints) -> PairedDesign:
    return PairedDesign(np.arange(len(patient)), patient, patient)


def one_case_each(chance: Generator, patients: int) -> Sample:
    return _single(np.arange(patients)), np.zeros(patients), 1.0 * (chance.random(patients) < 0.05)


def fragile_patients(chance: Generator, patients: int) -> Sample:
    """Most patients never flip, and a few nearly always do."""
    patient = _visits(chance, patients)
    flips = chance.random(len(patient)) < chance.beta(0.05, 0.95, patients)[patient]
    return _single(patient), np.zeros(len(patient)), 1.0 * flips


def three_variants(chance: Generator, patients: int) -> Sample:
    patient = np.repeat(_visits(chance, patients), 3)
    flips = chance.random(len(patient)) < chance.beta(0.1, 1.9, patients)[patient]
    return PairedDesign(np.arange(len(patient)) // 3, patient, patient), np.zeros(len(patient)), 1.0 * flips


def rare_collapse(chance: Generator, patients: int) -> Sample:
    """Scores barely move, but one patient in 25 loses 0.5."""
    before = chance.uniform(0.6, 0.9, patients)
    after = before + chance.uniform(-0.05, 0.05, patients) - 0.5 * (chance.random(patients) < 0.04)
    return _single(np.arange(patients)), before, after


def decisions(chance: Generator, patients: int) -> Sample:
    """Half of a patient's cases repeat one pair of decisions."""
    patient = _visits(chance, patients)
    own, usual = chance.choice(4, len(patient), p=DECISIONS), chance.choice(4, patients, p=DECISIONS)
    cells = np.where(chance.random(len(patient)) < 0.5, own, usual[patient])
    return _single(patient), 1.0 * (cells // 2), 1.0 * (cells % 2)


def couples(chance: Generator, patients: int) -> Sample:
    """Two patients who swap inputs see the same change."""
    patient = np.arange(patients)
    changes = chance.beta(0.2, 0.8, patients)[patient // 2]
    return PairedDesign(patient, patient, patient // 2), np.zeros(patients), changes


class Scenario(NamedTuple):
    draw: Callable[[Generator, int], Sample]
    measure: str
    truth: float
    expect: Literal["below", "above"] = "below"


SCENARIOS = {
    "one_case_each": Scenario(one_case_each, "finding_flips_per_case", 0.05),
    "fragile_patients": Scenario(fragile_patients, "finding_flips_per_case", 0.05),
    "three_variants": Scenario(three_variants, "finding_flips_per_pair", 0.05),
    "rare_collapse": Scenario(rare_collapse, "score_drop", 0.02),
    "rate_of_yes": Scenario(decisions, "yes_rate_change", 0.1),
    "mutual_information": Scenario(decisions, "mutual_information", BITS, "above"),
    "swapped_inputs": Scenario(couples, "output_change", 0.2, "above"),
}


def simulate(scenario: Scenario, patients: int, runs: int) -> dict[str, float]:
    """The share of runs with each verdict, and the mean estimate, which should be near the truth."""
    priority = Priority(name="test", variant=("any",), measure=scenario.measure, threshold=scenario.truth)
    claim, chance = Claim(scenario.truth, scenario.expect, 0.95), np.random.default_rng(patients)
    found: dict[str, float] = defaultdict(float)
    for _ in range(runs):
        design, before, after = scenario.draw(chance, patients)
        paired = PairedValues(priority, design, before[:, None], after[:, None])
        evidence, values = paired.evidence(), paired.by_pair
        found[claim.verdict(evidence.bounds(0.05))] += 1
        found["estimate"] += evidence.estimate
        reach = stats.norm.ppf(0.95) * values.std(ddof=1) / len(values) ** 0.5
        found["naive_pass"] += claim.verdict((values.mean() - reach, values.mean() + reach)) == "pass"
    keys = ["pass", "fail", "estimate", *["naive_pass"] * (scenario.measure != "mutual_information")]
    return {key: round(found[key] / runs, 5) for key in keys}
