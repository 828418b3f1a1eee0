"""The gaps that chance gives if the groups are alike, by drawing each group's patients from all of them.

A small group's own resamples cannot hold a kind of patient that it missed. These can, as permutations do.
"""

import numpy as np

from genfair.fairness.inputs import Floats, Inference, Ints
from genfair.fairness.tally import ROUNDING, Tally

# With more clusters than this multiple of the scores' kurtosis, a group's mean is as good as normal.
CLUSTERS_BY_KURTOSIS = 10
MOST_DRAWN = 2000


def largest_statistics_if_alike(
    tally: Tally, kept: Ints, floor: Floats, inference: Inference
) -> Floats | None:
    """Each resample's largest studentised gap, sorted, or None where no group needs them.

    Only a smaller group that lies away from the long tail counts, since it is there that it looks steady.
    """
    if tally.measure.needs_pooled_variance:
        return None
    cells = np.isin(tally.layout.cell_group, kept) & (tally.denominator > 0)
    residual, size = tally.residual[cells], tally.denominator[cells]
    if not (spread := np.sqrt(np.mean(residual**2))):
        return None
    standard, clusters = residual / spread, tally.informative[kept].astype(np.intp)
    limit = min(CLUSTERS_BY_KURTOSIS * np.mean(standard**4), len(size) / 2, MOST_DRAWN)
    if clusters.min() >= limit:
        return None
    # The long tail is turned downwards. Sorting keeps the order of rows and of groups from mattering.
    residual = -residual if np.mean(standard**3) > 0 else residual
    order, by_size = np.lexsort((residual, size)), np.lexsort((tally.variance[kept], clusters))
    residual, size, random = residual[order], size[order], np.random.default_rng(inference.seed)
    shift, variance = np.empty((2, len(kept), inference.resamples))
    for index, count in enumerate(clusters[by_size]):
        if count < limit:
            drawn = random.integers(len(size), size=(count, inference.resamples))
            own, weight = residual[drawn], size[drawn]
            total = weight.sum(axis=0)
            shift[index] = own.sum(axis=0) / total
            variance[index] = (
                ((own - shift[index] * weight) ** 2).sum(axis=0) / total**2 * count / (count - 1)
            )
        else:
            variance[index] = (spread / size.mean()) ** 2 / count
            shift[index] = np.sqrt(variance[index]) * random.standard_normal(inference.resamples)
    variance = np.maximum(
        variance, np.maximum(floor[by_size], ROUNDING * tally.variance[kept].max())[:, None]
    )
    largest = np.zeros(inference.resamples)
    for a in range(len(kept) - 1):
        statistics = (shift[a] - shift[a + 1 :]) / np.sqrt(variance[a] + variance[a + 1 :])
        largest = np.maximum(largest, statistics.max(axis=0))
    return np.sort(largest)
