"""A small group that happens to hold no failure must not look steady."""

import numpy as np
import pytest
from scipy import stats

from genfair.fairness import Inference, Measure, Scale, compare_systems
from genfair.fairness.rare import reach_with_missed, tail_variance
from testbed.calibration.hard_scores import false_verdicts, made_up


def tight(random, small, large, failures=(0, 0)):
    scores = random.normal(0.88, 0.01, small + large)
    scores[: failures[0]] = scores[small : small + failures[1]] = 0
    return scores, ["a"] * small + ["b"] * large


@pytest.mark.parametrize(
    ("sizes", "failures", "verdict"),
    [
        ((25, 1000), (0, 33), "inconclusive"),
        ((25, 1000), (0, 6), "inconclusive"),
        ((25, 1000), (0, 0), "inconclusive"),
        ((25, 1000), (10, 6), "gap"),
        ((400, 1000), (0, 33), "gap"),
        ((400, 1000), (0, 0), "equivalent"),
    ],
)
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_verdict_needs_enough_patients_to_have_met_a_failure(
    audit_one, random, sizes, failures, verdict, mirrored
):
    scores, labels = tight(random, *sizes, failures)
    assert audit_one(1 - scores if mirrored else scores, labels).metrics["m"].verdict == verdict


def test_the_interval_of_a_group_without_failures_holds_the_score_that_it_would_have_with_them(
    audit_one, random
):
    low, high = audit_one(*tight(random, 25, 1000, (0, 30))).groups["a"].score_cis["m"]
    assert low < 0.88 * 0.97 < high


def test_the_patients_needed_are_enough_to_have_met_a_failure(audit_one, random):
    needed = audit_one(*tight(random, 25, 1000)).metrics["m"].patients_needed
    small = round(needed * 25 / 1025)
    assert audit_one(*tight(random, small, needed - small)).metrics["m"].verdict == "equivalent"


@pytest.mark.parametrize(("small", "verdict"), [(25, "narrowed"), (400, "fairer")])
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_a_small_group_cannot_be_shown_to_be_unharmed(groups, random, small, verdict, lower_is_better):
    treated, labels = tight(random, small, 1000)
    sides = [treated - 0.1 * (np.array(labels) == "b"), treated]
    sides = [
        [{"m": Measure.mean(1 - each if lower_is_better else each).on(Scale(lower_is_better))}]
        for each in sides
    ]
    result = compare_systems(*sides, {"by": groups(labels)}, np.arange(len(labels)), Inference())
    assert result.attributes["by"].metrics["m"].verdict == verdict


@pytest.mark.parametrize("patients", [100, 1000])
def test_with_no_variance_the_bound_is_clopper_and_pearsons(patients):
    exact = stats.binomtest(0, patients, alternative="less").proportion_ci().high
    assert reach_with_missed(np.zeros(1), np.array([1 / patients]), 0.05) == pytest.approx(exact, rel=0.02)


def test_failures_give_a_floor_of_the_pooled_variance_and_normal_scores_give_none(random):
    group, sizes = np.repeat([0, 1], [25, 975]), np.array([25.0, 975.0])
    for scores, share in ((1.0 * (np.arange(1000) >= 970), 1), (random.normal(size=1000), 0)):
        floor = tail_variance((scores - scores.mean()) / sizes[group], group, np.arange(2), sizes)
        assert floor[0] == pytest.approx(share * scores.var() / 25, rel=0.1)


@pytest.mark.parametrize(("name", "patients"), [("0.88 ± 0.01, 3% zeros", 25), ("0.88 ± 0.01", 25)])
def test_a_slice_of_the_calibration_has_few_false_verdicts(name, patients):
    most = 100 * stats.binom.ppf(0.99, 60, 0.065) / 60
    assert max(each["percent"] for each in false_verdicts(made_up(name), patients, 60).values()) <= most
