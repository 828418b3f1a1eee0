"""The rates of false alarms, coverage and power over a case's draws, and their targets."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
from scipy import special

from testbed.calibration.draws import ALPHA, CASES, Draw
from testbed.calibration.peers import fairlearn_alarms, mann_whitney

MOST_FALSE_ALARMS, LEAST_COVERAGE, MOST_POWER_LOST = 6.5, 93.0, 15.0
FAIRLEARN_RESAMPLES = 20
MANN_WHITNEY_TESTS = 4000  # A case with many pairs of groups gets fewer draws.

Rates = dict[str, dict[str, float]]


def draws_of(case: str, count: int, seed: int) -> Iterator[Draw]:
    """A draw depends on its case, its number and the seed, so a short run is a prefix of a long one."""
    for index in range(count):
        yield CASES[case](np.random.default_rng([seed, zlib.crc32(case.encode()), index]))


def rate(outcomes: Sequence[bool]) -> dict[str, float]:
    share, count = float(np.mean(outcomes)), len(outcomes)
    error = math.sqrt(share * (1 - share) / count)
    return {"percent": round(100 * share, 2), "error": round(100 * error, 2), "draws": count}


def run_case(case: str, draws: int, seed: int, with_mann_whitney: bool = False) -> Rates:
    outcomes, gaps = defaultdict(list), defaultdict(list)
    for index, draw in enumerate(draws_of(case, draws, seed)):
        for name, outcome in draw.outcomes.items():
            outcomes[name].append(outcome)
        for name, gap in draw.gaps.items():
            gaps[name].append(gap)
        tests = sum(math.comb(len(groups.names), 2) for _, groups in draw.null)
        if with_mann_whitney and tests and index < MANN_WHITNEY_TESTS // tests:
            smallest = min(mann_whitney(*each) for each in draw.null)
            outcomes["mann_whitney"].append(smallest * len(draw.null) < ALPHA)
    for name, estimates in gaps.items():
        threshold = special.ndtri(1 - ALPHA / 2) * np.nanstd(estimates)
        outcomes[f"known_variance_power_{name}"] = list(np.abs(estimates) > threshold)
    return {name: rate(each) for name, each in outcomes.items()}


def run_fairlearn(case: str, draws: int, seed: int) -> Rates:
    """Its false alarms on the first of the same draws: it is too slow for all. It cannot test a table."""
    alarms = [
        fairlearn_alarms(*draw.null[0], FAIRLEARN_RESAMPLES, seed=index)
        for index, draw in enumerate(takewhile(lambda draw: len(draw.null) == 1, draws_of(case, draws, seed)))
    ]
    names = ("fairlearn_difference", "fairlearn_by_group")
    return {name: rate(each) for name, each in zip(names, zip(*alarms, strict=True), strict=False)}


def missed_targets(rates: Rates) -> list[str]:
    percent = {name: each["percent"] for name, each in rates.items()}
    return [
        name
        for name, value in percent.items()
        if (name == "false_alarms" and value > MOST_FALSE_ALARMS)
        or (name.startswith("coverage") and value < LEAST_COVERAGE)
        or value < percent.get(f"known_variance_{name}", 0) - MOST_POWER_LOST
    ]
