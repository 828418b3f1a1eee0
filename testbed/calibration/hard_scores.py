"""False verdicts on scores that are far from normal, where a small group meets one of 1,000 patients."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from genfair.fairness import Measure, Scale, audit_gaps, compare_systems
from genfair.fairness.inputs import Bools, Floats
from testbed.calibration.cases import Population, Random
from testbed.calibration.draws import found, settings
from testbed.calibration.rates import Rates, rate

LARGE_GROUP = 1000
POOL = 200_000


@dataclass(frozen=True)
class Scores:
    """Patients' scores are drawn from `pool`, so its mean is the truth. A failed output scores `worst`."""

    pool: Floats
    scale: Scale

    @property
    def worst(self) -> float:
        return float(self.pool.max()) if self.scale.lower_is_better else min(0.0, float(self.pool.min()))

    def failures(self, random: Random, loss: Floats) -> Bools:
        """The patients whose failing makes each one's score worse by `loss` on average."""
        return random.random(len(loss)) < loss / abs(self.pool.mean() - self.worst)

    def draw(self, random: Random, loss: Floats) -> Floats:
        return np.where(self.failures(random, loss), self.worst, random.choice(self.pool, len(loss)))


def _failing(mean: float, spread: float, share: float) -> Callable[[Random], Floats]:
    return lambda random: random.normal(mean, spread, POOL).clip(0, 1) * (random.random(POOL) >= share)


def _two_peaks(share: float) -> Callable[[Random], Floats]:
    return lambda random: random.normal(np.where(random.random(POOL) < share, 0.2, 0.8), 0.04).clip(0, 1)


MADE_UP: dict[str, Callable[[Random], Floats]] = {
    "0.88 ± 0.01": _failing(0.88, 0.01, 0),
    "0.88 ± 0.01, 3% zeros": _failing(0.88, 0.01, 0.03),
    "0.88 ± 0.01, 0.5% zeros": _failing(0.88, 0.01, 0.005),
    "0.4 ± 0.06, 4% zeros": _failing(0.4, 0.06, 0.04),
    "Two peaks, 12% in the lower": _two_peaks(0.12),
    "Two peaks, even": _two_peaks(0.5),
    "At a ceiling, 40% ones": lambda random: np.minimum(1, 1.05 - random.exponential(0.1, POOL)).clip(0),
}


def made_up(name: str) -> Scores:
    return Scores(MADE_UP[name](np.random.default_rng(0)), Scale())


def false_verdicts(scores: Scores, patients: int, draws: int, seed: int = 0) -> Rates:
    outcomes = defaultdict(list)
    for index in range(draws):
        for name, outcome in _outcomes(scores, patients, np.random.default_rng([seed, patients, index])):
            outcomes[name].append(outcome)
    return {name: rate(each) for name, each in outcomes.items()}


def _outcomes(scores: Scores, patients: int, random: Random) -> Iterator[tuple[str, bool]]:
    cohort, inference, scale = (
        Population((patients, LARGE_GROUP)).cohort(random),
        settings(random),
        scores.scale,
    )
    attributes, small = {"group": cohort.groups}, 1.0 * cohort.members[:, 0]
    alike, failing = scores.draw(random, 0 * small), scores.draw(random, scale.margin * small)

    def measure(values: Floats) -> Measure:
        return Measure.mean(values).on(scale)

    audit = audit_gaps(
        {"alike": measure(alike), "failing": measure(failing)}, attributes, cohort.patient, inference
    )
    results = audit.attributes["group"].metrics
    yield "gap", found(results["alike"].pairs)
    yield "equivalent", results["failing"].within_margin

    def verdict(baseline: Floats, treated: Floats) -> str:
        sides = [{"m": measure(baseline)}], [{"m": measure(treated)}]
        comparison = compare_systems(*sides, attributes, cohort.patient, inference)
        return comparison.attributes["group"].metrics["m"].verdict

    # The small group lags as far under both systems, whose outputs are drawn apart.
    lag = scale.sign * max(4 * scale.margin, 2 * scores.pool.std())
    yield (
        "change",
        verdict(alike - lag * small, scores.draw(random, 0 * small) - lag * small) != "inconclusive",
    )
    # The large group catches up, while new failures cost the small one the margin.
    fails = scores.failures(random, scale.margin * small)
    yield "fairer", verdict(alike - lag * (1 - small), np.where(fails, scores.worst, alike)) == "fairer"
