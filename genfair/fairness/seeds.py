"""The audit of one method that was trained with several seeds."""

from collections.abc import Mapping, Sequence

import numpy as np

from genfair.fairness.distances import paired_distances
from genfair.fairness.gaps import mfd
from genfair.fairness.inputs import Groups, Measure


def mean_over_seeds(runs: Sequence[Mapping[str, Measure]]) -> dict[str, Measure]:
    """Each row's mean score, or mean counts, over runs on the same rows."""
    return {
        metric: Measure.combine([run[metric] for run in runs], lambda parts: np.mean(parts, axis=0))
        for metric in runs[0]
    }


def example_distances(
    seeds: Sequence[Measure], groups: Groups, left_out: Sequence[str]
) -> dict[str, float] | None:
    """The gap between the groups' examples under each pairing: none, by rank and at random.

    A ratio counts as each example's own, where that is defined. Each seed is measured alone, since averaging
    scores first would shrink their spread.
    """
    members = groups.members.T[[name not in left_out for name in groups.names]]
    figures = []
    for values in (measure.by_row for measure in seeds):
        samples = [values[rows & ~np.isnan(values)] for rows in members]
        if len(samples) < 2 or not all(map(len, samples)):
            return None
        figures.append([mfd(np.array([sample.mean() for sample in samples])), *paired_distances(samples)])
    return dict(zip(("mfd", "wasserstein", "random_pairing"), np.mean(figures, axis=0).tolist(), strict=True))
