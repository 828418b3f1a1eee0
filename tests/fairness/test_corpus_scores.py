"""Scores of summed counts, such as BLEU, against leaving each patient out in turn."""

import numpy as np
import pytest
from scipy import stats

from genfair.fairness import Groups, Inference, Measure, audit_gaps, compare_systems
from genfair.fairness.tally import Layout, Tally
from genfair.metrics.bleu import bleu
from testbed.calibration.cases import Population
from testbed.calibration.real_scores import error_rates


def bigram_counts(rows, skill, random):
    reference, output = random.integers(10, 40, (2, rows))
    words = random.binomial(np.minimum(reference, output), random.beta(4 * skill, 4, rows))
    return np.column_stack([reference, output, words, output - 1, random.binomial(words, 0.4)]).astype(float)


@pytest.fixture
def sample():
    random = np.random.default_rng(0)
    patient = random.integers(60, size=150)
    groups = Groups(("a", "b"), np.eye(2, dtype=bool)[patient % 2])
    return bigram_counts(150, 1, random), np.unique(patient, return_inverse=True)[1], groups


def test_the_variance_is_the_plain_jackknifes(sample):
    counts, patient, groups = sample
    tally = Tally.of(Measure.corpus(counts, bleu), Layout.of(groups.members, patient))
    for index, rows in enumerate(groups.members.T):
        without = [bleu(counts[rows & (patient != left)].sum(axis=0)) for left in np.unique(patient[rows])]
        assert tally.scores[index] == pytest.approx(bleu(counts[rows].sum(axis=0)))
        assert tally.variance[index] == pytest.approx((len(without) - 1) * np.var(without), rel=0.01)


def test_equal_case_mix_weights_the_counts(sample):
    counts, patient, groups = sample
    strata = (np.arange(150) % 3 == 0).astype(int)
    audit = audit_gaps({"m": Measure.corpus(counts, bleu)}, {"g": groups}, patient, Inference(), strata)
    own = groups.members[:, 0]
    weighted = sum(counts[own & (strata == level)].mean(axis=0) * (strata == level).sum() for level in (0, 1))
    assert audit.attributes["g"].metrics["m"].adjusted.scores["a"] == pytest.approx(bleu(weighted))


def test_a_comparison_gives_each_sides_corpus_score(sample):
    counts, patient, groups = sample
    better = bigram_counts(150, 2, np.random.default_rng(1))
    sides = [[{"m": Measure.corpus(each, bleu)}] for each in (counts, better)]
    overall = compare_systems(*sides, {"g": groups}, patient, Inference()).overall["m"]
    assert overall.change == pytest.approx(bleu(better.sum(axis=0)) - bleu(counts.sum(axis=0)))
    assert overall.ci[0] > 0


def test_error_rates():
    random, draws = np.random.default_rng(0), 150
    systems = [Measure.corpus(bigram_counts(2000, skill, random), bleu) for skill in (1, 2)]
    for name, rate in error_rates(*systems, Population((30, 100), studies=4), draws, seed=0).items():
        wrong = rate["percent"] if name.startswith("false") else 100 - rate["percent"]
        assert wrong <= 100 * stats.binom.ppf(0.99, draws, 0.065) / draws, name
