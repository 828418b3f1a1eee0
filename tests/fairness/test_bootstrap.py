import numpy as np
import pytest

from genfair.fairness import Inference, Measure, bootstrap
from genfair.fairness.tally import Layout, Tally


def test_weights_have_the_moments_of_a_poisson_count():
    counts = bootstrap.POISSON.astype(float)
    assert (len(counts), counts.mean()) == (256, 1)
    assert (counts.var(), ((counts - 1) ** 3).mean()) == pytest.approx((1, 1), abs=0.03)


@pytest.mark.parametrize("weights_at_once", [7 * 40, 2**19])
def test_matrix_products_equal_repeating_the_rows(monkeypatch, random, weights_at_once):
    monkeypatch.setattr(bootstrap, "WEIGHTS_AT_ONCE", weights_at_once)
    patients, values = random.permutation(np.arange(90) % 30), random.random(90)
    members = np.c_[random.random((90, 2)) < 0.6, patients < 2]
    tally = Tally.of(Measure.mean(values), Layout.of(members, patients))
    fast = bootstrap.resample([tally], 30, Inference(resamples=40, seed=3))[tally]

    stream = np.random.default_rng(3).bit_generator.random_raw(30 * 40 // 8).astype("<u8").view(np.uint8)
    for resample, counts in enumerate(bootstrap.POISSON[stream].reshape(30, 40).T):
        drawn = np.repeat(np.arange(30), counts)
        for group, member in enumerate(members.T):
            picks = [values[member & (patients == patient)] for patient in drawn]
            rows = np.concatenate(picks)
            if not len(rows):
                assert np.isnan(fast.shift[group, resample])
                continue
            assert fast.shift[group, resample] == pytest.approx(rows.mean() - values[member].mean())
            variance = sum((pick - rows.mean()).sum() ** 2 for pick in picks) / len(rows) ** 2
            assert fast.variance[group, resample] == pytest.approx(
                variance if variance > 1e-20 else tally.variance[group]
            )
    assert np.isnan(fast.shift[2]).any()


@pytest.mark.parametrize("resamples", [20, 39, 40, 199, 2000])
def test_p_falls_under_alpha_exactly_past_the_critical_value(resamples):
    maxima, statistics = np.arange(resamples, dtype=float), np.arange(0, resamples + 1, 0.5)
    rejected = bootstrap.tail_share(maxima, statistics) < 0.05
    assert rejected.any()
    assert np.array_equal(rejected, statistics > bootstrap.critical_value(maxima, 0.05))
