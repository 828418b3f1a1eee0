"""One attribute laid over the rows: who is counted, and who is left out."""

from functools import cached_property

import numpy as np

from genfair.fairness.inputs import Floats, Groups, Ints
from genfair.fairness.results import GroupSize
from genfair.fairness.tally import ROUNDING, Layout


class Attribute:
    def __init__(self, groups: Groups, clusters: Ints, min_group: int) -> None:
        self.names, self._clusters = groups.names, clusters
        self.layout = Layout.of(groups.members, clusters)
        self.memberships = np.bincount(self.layout.entry_row, minlength=len(clusters))
        self.unknown = int(np.count_nonzero(self.memberships == 0))
        self.overlap = int(np.count_nonzero(self.memberships > 1))
        rows = np.bincount(self.layout.entry_group, minlength=len(self.names))
        self.sizes = {
            name: GroupSize(int(n), int(size), too_small=bool(size < min_group))
            for name, n, size in zip(self.names, rows, self.layout.clusters, strict=True)
        }

    @cached_property
    def unknown_layout(self) -> Layout:
        """The rows in no group, as one group."""
        return Layout.of((self.memberships == 0)[:, None], self._clusters)

    def named(self, kept: Ints) -> list[str]:
        return [self.names[index] for index in kept]

    def left_out(self, kept: Ints) -> list[str]:
        compared = set(self.named(kept))
        return [name for name in self.names if name not in compared]

    def all_compared(self, kept: Ints) -> bool:
        """Whether every group that is large enough has a score. If not, nothing is shown of all of them."""
        return all(self.sizes[name].too_small for name in self.left_out(kept))

    def lowest(self, scores: Floats, kept: Ints) -> int:
        """The place in `kept` of the lowest of its scores. Of tied groups, the one with most clusters."""
        tied = scores - scores.min() <= ROUNDING * np.abs(scores)
        return int(np.argmax(np.where(tied, self.layout.clusters[kept], -1)))
