"""Properties that hold on any input, however small or degenerate."""

import json
from dataclasses import asdict, dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genfair.fairness import (
    Groups,
    Inference,
    Measure,
    Scale,
    audit_gaps,
    compare_systems,
    group_rates,
    macro_scores,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
INFERENCE = Inference(min_group=2, resamples=200)
SCALE = Scale(margin=0.3)


@dataclass(frozen=True)
class Sample:
    values: np.ndarray  # This and the next two have a column for each of three runs.
    hits: np.ndarray
    chances: np.ndarray
    members: np.ndarray
    patients: np.ndarray
    strata: np.ndarray
    names: tuple

    def take(self, rows):
        return replace(self, **{name: array[rows] for name, array in vars(self).items() if name != "names"})

    def run(self, index):
        ratio = Measure.ratio(self.hits[:, index], self.chances[:, index])
        return {"mean": Measure.mean(self.values[:, index]).on(SCALE), "ratio": ratio.on(SCALE)}

    @property
    def by(self):
        return {"by": Groups(self.names, self.members)}

    def audit(self):
        return audit_gaps(self.run(0), self.by, self.patients, INFERENCE, self.strata)

    def compare(self):
        treated = [self.run(1), self.run(2)]
        return compare_systems([self.run(0)], treated, self.by, self.patients, INFERENCE, self.strata)


@st.composite
def samples(draw):
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    rows, count = draw(st.sampled_from([120, 40, 8, 1])), draw(st.sampled_from([2, 3, 4, 1]))
    members = np.eye(count, dtype=bool)[random.integers(count, size=rows)]
    members ^= random.random(members.shape) < draw(st.sampled_from([0, 0.2]))
    raw = random.random((rows, 3)) + members[:, :1] * [draw(st.sampled_from([0, 0.2, 0.6])), 0.1, 0.1]
    values = draw(st.sampled_from([raw / 2, 100 * raw - 30, 1.0 * (raw > 0.8), np.full_like(raw, 0.1)]))
    values[random.random(raw.shape) < draw(st.sampled_from([0, 0, 0.2, 1]))] = np.nan
    chances = random.poisson(draw(st.sampled_from([2, 0.2, 0])), raw.shape)
    patients = random.integers(draw(st.sampled_from([1000, 30, 3])), size=rows).astype(str)
    hits, strata = random.binomial(chances, np.minimum(raw, 1)), random.integers(-1, 2, rows)
    return Sample(values, hits, chances, members, patients, strata, tuple("abcd"[:count]))


def leaves(value, path=()):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: leaf for name, item in items for key, leaf in leaves(item, (*path, name)).items()}
    return {path: value}


def assert_same(first, second, ignoring=()):
    def figures(result):
        return {path: leaf for path, leaf in leaves(asdict(result)).items() if not set(path) & set(ignoring)}

    expected = figures(second)
    assert figures(first) == {
        path: pytest.approx(leaf, rel=1e-6, abs=1e-8) if isinstance(leaf, float) else leaf
        for path, leaf in expected.items()
    }


@settings(max_examples=25)
@given(samples())
def test_row_order_changes_nothing(sample):
    shuffled = sample.take(np.random.default_rng(0).permutation(len(sample.patients)))
    assert_same(sample.audit(), shuffled.audit())
    assert_same(sample.compare(), shuffled.compare())


@settings(max_examples=25)
@given(samples())
def test_duplicating_rows_within_patients_changes_only_row_counts(sample):
    tripled = sample.take(np.tile(np.arange(len(sample.patients)), 3))
    counts = ("rows", "n", "unknown", "overlap", "scored")
    assert_same(sample.audit(), tripled.audit(), ignoring=counts)
    assert_same(sample.compare(), tripled.compare(), ignoring=counts)


@settings(max_examples=25)
@given(samples())
def test_renaming_and_reordering_groups_changes_no_figure(sample):
    renamed = replace(sample, members=sample.members[:, ::-1], names=tuple("wxyz"[: len(sample.names)]))
    named = ("groups", "scores", "pairs", "left_out", "blind_spots", "worst_group", "best_group")
    assert_same(sample.audit(), renamed.audit(), ignoring=named)
    assert_same(sample.compare(), renamed.compare(), ignoring=named)


@settings(max_examples=25)
@given(samples())
def test_a_larger_table_changes_only_corrected_figures(sample):
    measures = {"first": sample.run(1)["mean"], **sample.run(0)}
    attributes = {"first": Groups(sample.names, ~sample.members), **sample.by}
    larger = audit_gaps(measures, attributes, sample.patients, INFERENCE, sample.strata)
    assert_same(sample.audit(), larger, ignoring=("first", "p_holm", "verdict", "resamples_needed"))


@settings(max_examples=25)
@given(samples())
def test_p_intervals_and_verdict_agree(sample):
    for result in sample.audit().attributes["by"].metrics.values():
        if result.mfd is None:
            assert (result.verdict, result.within_margin) == ("inconclusive", False)
            continue
        assert result.mfd_ci[0] <= result.mfd <= result.mfd_ci[1]
        assert (result.p < 0.05) == (result.mfd_ci[0] > 0)
        assert (result.p < 0.05) == any(pair.ci[0] > 0 or pair.ci[1] < 0 for pair in result.pairs)
        assert (result.verdict == "gap") == (result.p_holm < 0.05)
        assert not result.within_margin or result.mfd_ci[1] < SCALE.margin
        if result.wasserstein is not None:
            assert result.mfd - 1e-9 <= result.wasserstein <= result.random_pairing + 1e-9


@settings(max_examples=25)
@given(samples())
def test_a_comparisons_p_interval_and_verdict_agree(sample):
    for result in sample.compare().attributes["by"].metrics.values():
        if result.p is None:
            assert result.verdict == "inconclusive"
            continue
        low, high = result.mfd.ci
        assert low <= result.mfd.change <= high
        assert (result.p < 0.05) == (low > 0 or high < 0)
        assert (result.verdict != "inconclusive") == (result.p_holm < 0.05)


@settings(max_examples=25)
@given(samples())
def test_results_are_plain_finite_json(sample):
    ratios, rest = {"ratio": sample.run(0)["ratio"]}, (sample.by["by"], sample.patients, INFERENCE)
    by_group = [
        *group_rates(ratios, *rest)["ratio"].values(),
        *macro_scores([ratios["ratio"]], *rest).values(),
    ]
    for result in map(asdict, [sample.audit(), sample.compare(), *by_group]):
        assert json.loads(json.dumps(result, allow_nan=False)) == result
        assert {type(leaf) for leaf in leaves(result).values()} <= {int, float, str, bool, type(None)}
