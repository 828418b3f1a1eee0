import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from genfair.fairness import Inference, Measure, group_rates, macro_scores
from genfair.fairness.results import Rate


@pytest.fixture
def rate(groups):
    def run(events, chances, patients):
        everyone = groups(["a"] * len(events))
        return group_rates({"r": Measure.ratio(events, chances)}, everyone, patients, Inference())["r"]["a"]

    return run


@pytest.mark.parametrize(("events", "trials"), [(0, 1), (0, 30), (30, 30), (3, 100), (50, 100)])
def test_independent_rows_give_the_exact_binomial_interval(rate, events, trials):
    result = rate(np.arange(trials) < events, np.ones(trials), np.arange(trials))
    assert (result.numerator, result.denominator, result.score) == (events, trials, events / trials)
    assert result.ci == pytest.approx(list(stats.binomtest(events, trials).proportion_ci()), abs=0.002)


@pytest.mark.parametrize("events", [0, 4])
def test_a_patients_repeated_studies_add_no_certainty(rate, events):
    once = rate(np.arange(20) < events, np.ones(20), np.arange(20))
    often = rate(np.tile(np.arange(20) < events, 5), np.ones(100), np.tile(np.arange(20), 5))
    assert often.ci == pytest.approx(once.ci)


def test_no_chances_is_no_rate(rate):
    assert rate([0, 0], [0, 0], [1, 2]) == Rate(None, None, 0, 0)


def test_a_means_interval_is_about_students(audit_one, random):
    values = random.normal(4, 1, 200)
    group = audit_one(values, ["a"] * 200).groups["a"]
    assert group.score_cis["m"] == pytest.approx(
        list(stats.ttest_1samp(values, 0).confidence_interval()), abs=0.01
    )


def test_macro_f1_matches_scikit_learn_and_a_plain_jackknife(groups, random):
    truth, said = random.random((2, 60, 3)) < 0.6
    ratios = [Measure.ratio(2 * (t & s), 1 * t + s) for t, s in zip(truth.T, said.T, strict=True)]
    never_seen = Measure.ratio(np.zeros(60), np.zeros(60))
    result = macro_scores([*ratios, never_seen], groups(["a"] * 60), np.arange(60), Inference())["a"]
    assert (result.score, result.defined) == (pytest.approx(f1_score(truth, said, average="macro")), 3)
    without = [f1_score(np.delete(truth, i, 0), np.delete(said, i, 0), average="macro") for i in range(60)]
    reach = stats.t.ppf(0.975, 59) * np.sqrt(59 * np.var(without))
    assert (result.ci[1] - result.ci[0]) / 2 == pytest.approx(reach, rel=0.02)


def test_macro_f1_of_a_few_perfect_cases_is_uncertain(groups):
    seen = np.arange(30) < 3
    result = macro_scores([Measure.ratio(seen, seen)], groups(["a"] * 29 + ["b"]), np.arange(30), Inference())
    assert result["a"].score == 1
    assert result["a"].ci[0] < 0.5
    assert (result["b"].score, result["b"].ci) == (None, None)
