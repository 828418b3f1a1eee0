"""What people use today, on the same draws. Both treat each row as independent."""

from itertools import combinations

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame
from scipy import stats

from genfair.fairness import Groups, Measure
from genfair.fairness.inputs import Floats


def mann_whitney(measure: Measure, groups: Groups) -> float:
    """The smallest p over pairs of groups, by Bonferroni, on the rows that have a score of their own."""
    scored = measure.denominator > 0
    values = measure.numerator[scored] / measure.denominator[scored]
    samples = [values[column] for column in groups.members[scored].T if column.any()]
    p = [stats.mannwhitneyu(a, b, method="asymptotic").pvalue for a, b in combinations(samples, 2)]
    return float(np.fmin.reduce(len(p) * np.array(p), initial=1.0))


def pooled_score(numerator: Floats, denominator: Floats) -> float:
    total = denominator.sum()
    return float(numerator.sum() / total) if total else np.nan


def fairlearn_alarms(measure: Measure, groups: Groups, resamples: int, seed: int) -> tuple[bool, bool]:
    """Whether `difference_ci` excludes zero, and whether any two groups' `by_group_ci` are disjoint."""
    row, group = np.nonzero(groups.members)
    frame = MetricFrame(
        metrics=pooled_score,
        y_true=measure.numerator[row],
        y_pred=measure.denominator[row],
        sensitive_features=pd.Series(group, name="group"),
        n_boot=resamples,
        ci_quantiles=[0.025, 0.975],
        random_state=seed,
    )
    low, high = frame.by_group_ci
    return bool(frame.difference_ci()[0] > 0), bool(low.max() > high.min())
