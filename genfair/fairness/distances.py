"""The mean of |x - y| between two groups' examples, paired by rank and at random."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from genfair.fairness.inputs import Floats


def paired_distances(samples: Sequence[Floats]) -> tuple[float, float]:
    """The Wasserstein-1 distance and the distance under random pairing, each averaged over pairs of samples.

    Both are exact integrals of the distribution functions: of |F - G|, and of F(1 - G) + G(1 - F).
    """
    distances = []
    for first, second in combinations([np.sort(sample) for sample in samples], 2):
        values = np.concatenate([first, second])
        order = np.argsort(values, kind="stable")  # Merges the two sorted runs in linear time.
        widths = np.diff(values[order])
        from_first = np.cumsum(order[:-1] < len(first))
        f, g = from_first / len(first), (np.arange(1, len(values)) - from_first) / len(second)
        distances.append((np.abs(f - g) @ widths, (f + g - 2 * f * g) @ widths))
    by_rank, at_random = np.mean(distances, axis=0)
    return float(by_rank), float(at_random)
