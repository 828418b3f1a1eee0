"""A quick seeded slice of the calibration benchmark. It catches a broken method, not a slightly loose one."""

import pytest
from scipy import stats

from testbed.calibration.rates import (
    LEAST_COVERAGE,
    MOST_FALSE_ALARMS,
    missed_targets,
    run_case,
    run_fairlearn,
)

DRAWS = 150


def most_misses(percent):
    """The most that a method which just meets its target would show, in percent, in 99 slices of 100."""
    return 100 * stats.binom.ppf(0.99, DRAWS, percent / 100) / DRAWS


@pytest.mark.parametrize(
    "case",
    [
        "20:200, 2.5x spread, up to 12 studies",
        "40:80, patients in two groups",
        "F1, 8 groups",
        "case mix, 40:200",
        "compare: same gap, 3 seeds with luck",
        "compare: gap closes",
    ],
)
def test_error_rates_and_power(case):
    rates = run_case(case, DRAWS, seed=0)
    for name, rate in rates.items():
        if name == "false_alarms":
            assert rate["percent"] <= most_misses(MOST_FALSE_ALARMS)
        elif name.startswith("coverage"):
            assert 100 - rate["percent"] <= most_misses(100 - LEAST_COVERAGE)
        else:
            assert rate["percent"] > 50, name


def test_the_draws_fool_tests_that_ignore_patients():
    rates = run_case("60:60, up to 12 studies", 60, seed=0, with_mann_whitney=True)
    rates |= run_fairlearn("60:60, up to 12 studies", 1, seed=0)
    assert rates["mann_whitney"]["percent"] > 2 * MOST_FALSE_ALARMS
    assert rates["fairlearn_difference"]["percent"] == 100


def test_missed_targets_are_named():
    percents = {
        "false_alarms": 6.6,
        "coverage": 92.9,
        "coverage_lower": 93,
        "power": 60,
        "known_variance_power": 76,
    }
    rates = {name: {"percent": percent} for name, percent in percents.items()}
    assert missed_targets(rates) == ["false_alarms", "coverage", "power"]
