"""The cluster bootstrap, as matrix products over cluster sums."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genfair.fairness.inputs import Floats, Inference, Ints
from genfair.fairness.tally import ROUNDING, Layout, Tally, divide

# A cluster enters a resample Poisson(1) times, so blocks of clusters can be drawn one after another.
# The first table turns a random byte into that count, and the second does so for two bytes at once.
POISSON = np.repeat(np.arange(6, dtype=np.uint8), [95, 93, 47, 16, 4, 1])
TWO_POISSON = POISSON[np.arange(2**16, dtype=np.uint16).view(np.uint8)].view(np.uint16)
WEIGHTS_AT_ONCE = 2**19
MOMENTS = 5


@dataclass(frozen=True)
class Replicates:
    """By group and resample: how far the score moved, and its variance there. NaN where a group is absent."""

    shift: Floats
    variance: Floats


def resample(tallies: Iterable[Tally], clusters: int, inference: Inference) -> dict[Tally, Replicates]:
    """Resample all tallies with one set of weights, which depends on the seed and the clusters alone."""
    by_layout: dict[Layout, list[Tally]] = defaultdict(list)
    for tally in tallies:
        by_layout[tally.layout].append(tally)
    if not by_layout:
        return {}
    block = max(1, WEIGHTS_AT_ONCE // inference.resamples)
    edges = np.arange(0, clusters + block, block)
    sums = [_WeightedSums(layout, each, edges, inference.resamples) for layout, each in by_layout.items()]
    random = np.random.default_rng(inference.seed)
    for index, start in enumerate(edges[:-1]):
        count = min(block, clusters - start) * inference.resamples
        # Drawing whole words and reading them as bytes is several times faster than drawing bytes.
        words = random.bit_generator.random_raw(-(-count // 8)).astype("<u8", copy=False)
        weights = (
            TWO_POISSON.take(words.view(np.uint16)).view(np.uint8)[:count].reshape(-1, inference.resamples)
        )
        for each in sums:
            each.add(index, start, weights)
    return {tally: replicates for each in sums for tally, replicates in each.replicates().items()}


class _WeightedSums:
    """The moments of one layout's tallies, summed by group and resample, a block of clusters at a time."""

    def __init__(self, layout: Layout, tallies: list[Tally], edges: Ints, resamples: int) -> None:
        self.tallies = tallies
        self.cluster = layout.cell_cluster
        self.moments = np.empty((len(self.cluster), MOMENTS * len(tallies)))
        for index, tally in enumerate(tallies):
            residual, size = tally.residual, tally.denominator
            columns = [residual, size, residual**2, residual * size, size**2]
            self.moments[:, MOMENTS * index : MOMENTS * (index + 1)] = np.transpose(columns)
        stride = edges[-1] + 1
        self.first_cell = np.searchsorted(
            layout.cell_group * stride + self.cluster, edges[:, None] + np.arange(layout.groups) * stride
        ).tolist()
        self.sums = np.zeros((layout.groups, self.moments.shape[1], resamples))

    def add(self, block: int, first_cluster: int, weights: NDArray[np.uint8]) -> None:
        for sums, start, stop in zip(
            self.sums, self.first_cell[block], self.first_cell[block + 1], strict=True
        ):
            if stop > start:
                own = weights[self.cluster[start:stop] - first_cluster].astype(np.float64)
                sums += self.moments[start:stop].T @ own

    def replicates(self) -> dict[Tally, Replicates]:
        found = {}
        for tally, sums in zip(self.tallies, np.split(self.sums, len(self.tallies), axis=1), strict=True):
            residual, size, squares, products, size_squares = sums.swapaxes(0, 1)
            shift = divide(residual, size)
            scatter = squares - 2 * shift * products + shift**2 * size_squares
            # A resample of one value has no variance to divide by, so the sample's stands in.
            varies = scatter > ROUNDING * squares
            found[tally] = Replicates(
                shift, np.where(varies, divide(scatter, size**2), tally.variance[:, None])
            )
        return found


def tail_share(maxima: Floats, statistics: Floats) -> Floats:
    """The bootstrap p of each statistic, from sorted resampled statistics."""
    return (len(maxima) + 1 - np.searchsorted(maxima, statistics)) / (len(maxima) + 1)


def critical_value(maxima: Floats, alpha: float) -> Floats:
    """The value that a statistic must pass for `tail_share` to fall under alpha. Sorted on the last axis."""
    resamples = maxima.shape[-1]
    rank = np.count_nonzero(np.arange(1, resamples + 1) / (resamples + 1) < alpha)
    return maxima[..., -rank]
