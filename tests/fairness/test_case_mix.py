import numpy as np
import pytest

from genfair.fairness import Measure
from genfair.fairness.case_mix import standardise
from genfair.fairness.tally import Layout, Tally


def test_a_small_stratum_that_is_weighted_up_leaves_few_degrees_of_freedom():
    # Each group has 3 patients in one stratum and 30 in the other, and the joint mix is half and half.
    strata = np.repeat([0, 1, 0, 1], [3, 30, 30, 3])
    layout = Layout.of(np.repeat(np.eye(2, dtype=bool), 33, axis=0), np.arange(66))
    tally = Tally.of(Measure.mean(np.random.default_rng(0).random(66)), layout)
    welch = (1 / 3 + 1 / 30) ** 2 / ((1 / 3) ** 2 / 2 + (1 / 30) ** 2 / 29)
    assert standardise(tally, np.arange(66), strata).dof == pytest.approx([welch, welch])
