from dataclasses import asdict
from itertools import combinations

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame
from scipy import stats
from sklearn.metrics import f1_score

from genfair.errors import InputError
from genfair.fairness import Groups, Inference, Measure, Scale, audit_gaps
from genfair.fairness.multiplicity import holm


def two(n, m=None):
    return ["a"] * n + ["b"] * (m or n)


def test_worked_example_in_the_docs(audit_one):
    result = audit_one([0.2, 0.8, 0.4, 0.6, 0.1, 0.3], list("aabbcc"), min_group=2).metrics["m"]
    assert [(pair.a, pair.b, pair.gap) for pair in result.pairs] == [
        ("a", "b", pytest.approx(0)),
        ("a", "c", pytest.approx(0.3)),
        ("b", "c", pytest.approx(0.3)),
    ]
    assert result.mfd == pytest.approx((0 + 0.3 + 0.3) / 3)
    assert result.wasserstein == pytest.approx((0.2 + 0.3 + 0.3) / 3)
    assert result.random_pairing == pytest.approx((0.3 + 0.35 + 0.3) / 3)
    assert result.worst_group == "c"


def test_distances_match_scipy_and_every_pairing(audit_one, random):
    values, labels = random.normal(3, 2, 200).round(1), random.choice(list("abc"), 200)
    result = audit_one(values, labels).metrics["m"]
    pairs = list(combinations([values[labels == name] for name in "abc"], 2))
    assert result.wasserstein == pytest.approx(np.mean([stats.wasserstein_distance(x, y) for x, y in pairs]))
    assert result.random_pairing == pytest.approx(np.mean([np.abs(x[:, None] - y).mean() for x, y in pairs]))


def test_pooled_f1_matches_fairlearn(audit_one, random):
    (truth, said), labels = random.random((2, 200)) < 0.4, random.choice(list("ab"), 200)
    peer = MetricFrame(metrics=f1_score, y_true=truth, y_pred=said, sensitive_features=labels)
    result = audit_one(Measure.ratio(2 * (truth & said), 1 * truth + said), labels)
    assert {name: group.scores["m"] for name, group in result.groups.items()} == pytest.approx(
        dict(peer.by_group)
    )
    assert result.metrics["m"].mfd == pytest.approx(peer.difference())
    assert result.metrics["m"].wasserstein is None


def test_normal_scores_give_about_welchs_interval(audit_one, random):
    a, b = random.normal(0.3, 2, 150), random.normal(0, 1, 400)
    result = audit_one(np.r_[a, b], two(150, 400)).metrics["m"]
    welch = stats.ttest_ind(a, b, equal_var=False)
    error = (a.mean() - b.mean()) / welch.statistic
    assert result.pairs[0].ci == pytest.approx(list(welch.confidence_interval()), abs=0.1 * error)
    assert result.p >= welch.pvalue - 1e-12
    assert result.chance_mfd == pytest.approx(stats.halfnorm(scale=error).mean())
    assert result.detectable_gap == pytest.approx(2.8 * error, rel=0.04)


def test_variance_is_a_plain_jackknife_when_patients_and_rows_are_shared(audit_one, groups, random):
    patients = np.repeat(np.arange(40), 4)
    labels = np.tile(["a", "b", "a|b", "a"], 40)
    values = random.normal(size=40)[patients] + random.normal(size=160)
    members = groups(labels).members

    def gap(rows):
        return values[rows & members[:, 0]].mean() - values[rows & members[:, 1]].mean()

    error = np.sqrt(39 * np.var([gap(patients != each) for each in range(40)]))
    assert audit_one(values, labels, patients).metrics["m"].chance_mfd == pytest.approx(
        error * np.sqrt(2 / np.pi)
    )


def test_adding_a_constant_to_one_group_moves_its_intervals(audit_one, random):
    values, patients = random.gamma(2, 0.1, 90), np.arange(90) % 40
    before, after = (
        audit_one(values + by, two(45), patients).metrics["m"] for by in (0, np.repeat([7, 0], 45))
    )
    assert after.pairs[0].ci == pytest.approx([bound + 7 for bound in before.pairs[0].ci])


def test_three_verdicts(audit_one, random):
    noise = random.normal(0.5, 0.05, 4000)
    lag = np.repeat([0, 1], 2000)
    large, small, none = (audit_one(noise - by * lag, two(2000)).metrics["m"] for by in (0.1, 0.01, 0))
    assert (large.verdict, large.within_margin, large.worst_group, large.best_group) == (
        "gap",
        False,
        "b",
        "a",
    )
    assert (small.verdict, small.within_margin) == ("gap", True)
    assert (none.verdict, none.within_margin, none.patients_needed) == ("equivalent", True, None)
    assert audit_one(4 * noise[:60], two(30)).metrics["m"].verdict == "inconclusive"


def test_patients_needed_brings_the_interval_to_half_the_margin(audit_one, random):
    needed = audit_one(random.normal(0, 0.2, 400), two(200)).metrics["m"].patients_needed
    low, high = audit_one(random.normal(0, 0.2, needed // 2 * 2), two(needed // 2)).metrics["m"].pairs[0].ci
    assert (high - low) / 2 == pytest.approx(0.01, rel=0.1)


def test_holm_worked_example():
    corrected = holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.005, "untested": None})
    assert corrected == pytest.approx({"a": 0.03, "b": 0.06, "c": 0.06, "d": 0.02})


@pytest.mark.parametrize(
    ("resamples", "verdict", "needed"), [(2000, "gap", None), (360, "gap", None), (359, "inconclusive", 360)]
)
def test_a_table_of_18_can_reject_or_says_why_not(groups, random, resamples, verdict, needed):
    measures = {f"m{i}": Measure.mean(random.random(80) + np.repeat([0, 1], 40)) for i in range(18)}
    audit = audit_gaps(measures, {"by": groups(two(40))}, np.arange(80), Inference(resamples=resamples))
    results = audit.attributes["by"].metrics.values()
    assert {(each.verdict, each.resamples_needed) for each in results} == {(verdict, needed)}


def test_small_groups_unknown_rows_and_missing_scores_are_counted(audit_one, random):
    labels = ["a"] * 30 + ["b"] * 30 + ["rare"] * 24 + ["unrated"] * 25 + [""] * 7
    patients = np.r_[np.arange(60), np.repeat(np.arange(60, 63), 8), np.arange(63, 95)]
    values = random.random(116)
    values[[0, *range(84, 100)]] = np.nan
    result = audit_one(values, labels, patients)
    rare = result.groups["rare"]
    assert (result.unknown, rare.n, rare.clusters, rare.too_small) == (7, 24, 3, True)
    assert rare.scores["m"] == pytest.approx(values[60:84].mean())
    assert result.metrics["m"].left_out == ["rare", "unrated"]
    assert result.metrics["m"].mfd == pytest.approx(abs(values[1:30].mean() - values[30:60].mean()))


def test_one_group_left_gives_no_mfd(audit_one, random):
    result = audit_one(random.random(35), two(30, 5)).metrics["m"]
    assert (result.mfd, result.p, result.verdict, result.within_margin) == (None, None, "inconclusive", False)


@pytest.mark.parametrize("value", [0, 0.1, 1])
def test_a_constant_sample_is_equivalent_only_if_large(audit_one, value):
    small, large = (audit_one(np.full(2 * n, value), two(n)).metrics["m"] for n in (30, 1000))
    assert (small.verdict, large.verdict) == ("inconclusive", "equivalent")
    assert small.p == pytest.approx(1)
    assert small.pairs[0].ci[1] > 3 / 30


def test_a_nearly_constant_small_sample_is_not_equivalent(audit_one):
    assert audit_one(np.tile([0.999] + [1.0] * 24, 2), two(25)).metrics["m"].verdict == "inconclusive"


def test_a_small_group_with_no_failure_is_no_gap(audit_one):
    assert audit_one([1] * 20 + [1] * 950 + [0] * 50, two(20, 1000)).metrics["m"].p > 0.3


def test_constant_groups_far_apart_are_a_gap(audit_one):
    assert audit_one([1] * 25 + [0] * 25, two(25)).metrics["m"].verdict == "gap"


def test_groups_of_the_same_few_rows_are_not_equivalent(audit_one, random):
    result = audit_one(random.random(25), ["a|b"] * 25).metrics["m"]
    assert (result.mfd, result.verdict, result.unshared.mfd) == (0, "inconclusive", None)


def test_no_findings_is_undefined_not_zero(audit_one):
    result = audit_one(Measure.ratio(np.zeros(60), np.zeros(60)), two(30))
    assert (result.groups["a"].scores["m"], result.groups["a"].score_cis["m"]) == (None, None)
    assert (result.metrics["m"].mfd, result.metrics["m"].verdict) == (None, "inconclusive")


def test_a_large_group_with_no_score_blocks_equivalence(audit_one):
    counts = np.r_[np.ones(2000), np.zeros(50)]
    result = audit_one(Measure.ratio(counts, counts), [*two(1000), *["c"] * 50]).metrics["m"]
    assert (result.mfd, result.left_out, result.verdict) == (0, ["c"], "inconclusive")


def test_overlap_shrinks_the_gap(audit_one, random):
    values = np.repeat([0.8, 0.4, 0.6], [30, 30, 90]) + np.tile([-0.1, 0, 0.1], 50)
    result = audit_one(values, [*two(30), *["a|b"] * 90])
    metric = result.metrics["m"]
    assert (result.overlap, metric.unshared.rows) == (90, 60)
    assert (metric.mfd, metric.unshared.mfd) == pytest.approx((0.1, 0.4))


def test_adjusting_removes_a_gap_that_is_all_case_mix(audit_one):
    strata = np.repeat([0, 5, 9, 0, 5, -1], [80, 20, 10, 20, 80, 10])
    values = np.where(strata == 0, 0.8, 0.4) + np.tile([-0.1, 0.1], 110)
    result = audit_one(values, two(110), strata=strata).metrics["m"]
    assert result.verdict == "gap"
    assert result.adjusted.rows == 200
    assert result.adjusted.scores == pytest.approx({"a": 0.6, "b": 0.6})
    assert result.adjusted_mfd == pytest.approx(0)
    # Each score is half of a mean of 80 and half of a mean of 20, with a deviation of 0.1.
    error = np.sqrt(2 * 0.25 * (0.01 / 79 + 0.01 / 19))
    assert result.adjusted.mfd_ci == pytest.approx([0, 2 * error], rel=0.1)


def test_an_adjusted_ratio_weights_both_counts(audit_one):
    strata = np.repeat([0, 1, 0, 1], [30, 10, 10, 30])
    ratio = Measure.ratio(np.ones(80), np.where(strata == 0, 1, 3))
    result = audit_one(ratio, two(40), strata=strata).metrics["m"]
    assert result.mfd == pytest.approx(40 / 60 - 40 / 100)
    assert result.adjusted.scores == pytest.approx({"a": 0.5, "b": 0.5})


def test_no_common_support(audit_one, random):
    result = audit_one(random.random(60), two(30), strata=np.repeat([0, 1], 30)).metrics["m"]
    assert (result.adjusted_mfd, result.adjusted.rows) == (None, 0)


def test_no_attributes_and_no_rows():
    audit = audit_gaps({"m": Measure.mean([1, 4, np.nan])}, {}, ["x", "x", "y"], Inference())
    assert asdict(audit) == {"rows": 3, "clusters": 2, "overall": {"m": 2.5}, "attributes": {}}
    empty = audit_gaps({"m": Measure.mean([])}, {"by": Groups((), np.zeros((0, 0), bool))}, [], Inference())
    assert (empty.overall, empty.attributes["by"].metrics["m"].verdict) == ({"m": None}, "inconclusive")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Measure.mean([1, np.inf]), "row 2"),
        (lambda: Measure.ratio([2], [1]), "Row 1"),
        (lambda: Groups(("a", "a"), np.ones((1, 2), bool)), "distinct"),
        (lambda: Groups(("a",), np.ones((1, 2), bool)), "column for each"),
        (lambda: Inference(alpha=5), "alpha"),
        (lambda: Scale(margin=0), "margin"),
        (lambda: Inference(resamples=19), "at least 20"),
        (lambda: audit_gaps({"m": Measure.mean([1])}, {}, [1, 2], Inference()), "same number of rows"),
        (lambda: audit_gaps({}, {}, [1], Inference(), strata=[0.5]), "whole number"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
