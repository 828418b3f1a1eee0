import numpy as np
import pytest
from scipy import stats

from genfair.errors import InputError
from genfair.fairness import Inference, Measure, compare_systems

N = 600
IN_B = np.repeat([0, 1], N)


@pytest.fixture
def compare(groups):
    """Compare lists of per-row scores, a seed each. The first half of the rows is group a, the rest b."""

    def run(baseline, treated, strata=None):
        def runs(side):
            return [{"m": each if isinstance(each, Measure) else Measure.mean(each)} for each in side]

        rows = len(runs(baseline)[0]["m"].numerator)
        by = {"by": groups(np.repeat(["a", "b"], rows // 2))}
        result = compare_systems(runs(baseline), runs(treated), by, np.arange(rows), Inference(), strata)
        return result.attributes["by"].metrics["m"], result.overall["m"]

    return run


@pytest.fixture
def system(random):
    """Scores with these means in a and b. All systems share the patients' difficulty."""
    difficulty = random.normal(0, 0.1, 2 * N)
    return lambda a, b: np.where(IN_B, b, a) + difficulty + random.normal(0, 0.03, 2 * N)


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (0.6, 0.5, "fairer"),
        (0.59, 0.5, "fairer"),
        (0.55, 0.5, "levelled_down"),
        (0.4, 0.4, "levelled_down"),
        (0.7, 0.4, "less_fair"),
        (0.7, 0.5, "inconclusive"),
        (0.4, 0.6, "inconclusive"),
    ],
)
def test_verdicts_from_a_baseline_of_60_and_40(compare, system, a, b, verdict):
    result, overall = compare([system(0.6, 0.4)], [system(a, b)])
    assert (result.verdict, result.worst_group.name) == (verdict, "b")
    assert result.mfd.change == pytest.approx(abs(a - b) - 0.2, abs=0.025)
    assert result.worst_group.change == pytest.approx(b - 0.4, abs=0.01)
    assert overall.change == pytest.approx((a + b) / 2 - 0.5, abs=0.01)
    assert result.relative_change == pytest.approx(result.mfd.change / result.mfd.baseline)


def test_narrowed_when_a_loss_is_neither_shown_nor_ruled_out(compare, system):
    before = system(0.7, 0.3)
    result, _ = compare([before], [before + np.where(IN_B, 0.2, np.tile([-0.3, 0.3], N))])
    assert result.verdict == "narrowed"


def test_one_seed_gives_the_paired_t_intervals(compare, system):
    before, after = system(0.6, 0.4), system(0.6, 0.405)
    result, overall = compare([before], [after])
    assert overall.ci == pytest.approx(list(stats.ttest_rel(after, before).confidence_interval()))
    welch = stats.ttest_ind(*np.split(after - before, 2), equal_var=False)
    assert result.mfd.ci == pytest.approx(list(welch.confidence_interval()))
    assert result.p == pytest.approx(welch.pvalue)


def test_luck_between_seeds_gives_welchs_interval_over_seeds(compare, system):
    shared, before, after = system(0.9, 0.3), np.array([0, 0.05, -0.04]), np.array([0.1, 0.02, 0.07])
    result, _ = compare([shared + luck * IN_B for luck in before], [shared + luck * IN_B for luck in after])
    welch = stats.ttest_ind(-after, -before, equal_var=False)
    assert result.mfd.ci == pytest.approx(list(welch.confidence_interval()), abs=1e-3)
    assert result.verdict == "inconclusive"
    assert result.groups["b"].treated_seeds == pytest.approx(list(shared[N:].mean() + after))


def test_scores_are_averaged_over_seeds_before_mfd(compare, system):
    result, _ = compare([system(0.6, 0.4), system(0.4, 0.6)], [system(0.5, 0.5)])
    assert result.mfd.baseline < 0.02
    assert result.mfd.baseline_seeds == pytest.approx([0.2, 0.2], abs=0.02)
    assert result.relative_change is None


def test_identical_systems(compare, system):
    scores = system(0.6, 0.4)
    result, _ = compare([scores], [scores])
    assert (result.mfd.change, result.p, result.verdict) == (0, 1, "inconclusive")
    assert result.mfd.ci[0] < 0 < result.mfd.ci[1]


@pytest.mark.parametrize(("patients", "verdict"), [(20, "narrowed"), (500, "fairer")])
def test_an_unchanged_group_is_shown_unharmed_only_if_large(compare, patients, verdict):
    result, _ = compare([np.repeat([1.0, 0.0], patients)], [np.ones(2 * patients)])
    assert result.verdict == verdict


def test_a_system_that_reports_nothing_has_no_precision_to_compare(compare, random):
    result, overall = compare(
        [Measure.ratio(random.random(60) < 0.5, np.ones(60))], [Measure.ratio(*np.zeros((2, 60)))]
    )
    assert (result.verdict, result.mfd.change, result.left_out) == ("inconclusive", None, ["a", "b"])
    assert (result.worst_group.name, overall.treated, overall.ci) == (None, None, None)


def test_skipping_hard_rows_gains_nothing(compare, system):
    scores = system(0.6, 0.4)
    result, overall = compare([scores], [np.where(scores < 0.4, np.nan, scores)])
    assert (result.mfd.change, overall.change) == (0, 0)


def test_a_gain_on_hard_cases_alone_leaves_the_adjusted_gap(compare, system):
    hard = np.repeat([0, 1, 0, 1], [450, 150, 150, 450])
    scores = system(0.7, 0.6)
    result, _ = compare([scores - 0.2 * hard], [scores], strata=hard)
    assert (result.mfd.change, result.adjusted_mfd.change) == pytest.approx((-0.1, 0))


def test_holm_withholds_a_verdict_that_would_stand_alone(groups, system):
    before = system(0.6, 0.4)
    after = before + 0.004 * IN_B + np.tile([-0.03, 0.03], N)

    def first_of(others):
        unchanged = {f"other{index}": Measure.mean(before) for index in range(others)}
        sides = ([{"m": Measure.mean(each), **unchanged}] for each in (before, after))
        by = {"by": groups(np.repeat(["a", "b"], N))}
        return compare_systems(*sides, by, np.arange(2 * N), Inference()).attributes["by"].metrics["m"]

    alone, in_table = first_of(0), first_of(5)
    assert (alone.verdict, in_table.verdict) == ("fairer", "inconclusive")
    assert (in_table.mfd, in_table.p_holm) == (alone.mfd, pytest.approx(6 * alone.p))


def test_sides_must_match():
    run = {"m": Measure.mean([1.0])}
    with pytest.raises(InputError, match="each side"):
        compare_systems([run], [], {}, [0], Inference())
    with pytest.raises(InputError, match="same metrics"):
        compare_systems([run], [{}], {}, [0], Inference())
