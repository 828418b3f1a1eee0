"""Layouts that spend no arithmetic on padding, and none twice on a shared prefix."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, groupby

import torch
from torch import Tensor

Tokens = tuple[int, ...]
# A bucket's longest row is at most this many times its shortest. Shorter rows than these all share one.
_BUCKET_RATIO, _SHORT = 1.5, 32


def flat_tokens(texts: Iterable[Sequence[int]], device: torch.device) -> Tensor:
    return to_device(torch.tensor([token for text in texts for token in text], dtype=torch.long), device)


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Copy without waiting for the GPU to finish its work."""
    return values.to(device, non_blocking=True)


def count_nodes(targets: Sequence[Tokens]) -> int:
    """The decoder's inputs for these targets, with each shared prefix counted once."""
    return len(_Tree((0,), targets).tokens)


class Rows:
    """Sequences laid end to end, and their places in a padded grid, which only attention needs."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.sizes, self.count, self.width = list(lengths), len(lengths), max(lengths)
        sizes = torch.tensor(lengths)
        filled = torch.arange(self.width) < sizes[:, None]
        self.lengths, self.filled = to_device(sizes, device), to_device(filled, device)
        self.slots = to_device(filled.flatten().nonzero().squeeze(1), device)
        self._is_full = min(lengths) == self.width

    @cached_property
    def columns(self) -> Tensor:
        return self.slots % self.width

    def pad(self, flat: Tensor) -> Tensor:
        """[tokens, ...] to [count, width, ...], with zeros as padding. Without padding it is a view."""
        if self._is_full:
            return flat.reshape(self.count, self.width, *flat.shape[1:])
        grid = flat.new_zeros(self.count * self.width, *flat.shape[1:])
        return grid.index_copy_(0, self.slots, flat).view(self.count, self.width, *flat.shape[1:])

    def unpad(self, grid: Tensor) -> Tensor:
        return grid.flatten(0, 1) if self._is_full else grid.flatten(0, 1).index_select(0, self.slots)


class Buckets:
    """Rows in several grids, each padded to its own longest row. `members` lists each grid's rows."""

    def __init__(self, rows: Rows, members: Sequence[Sequence[int]]) -> None:
        self.members, self.widths = members, [max(rows.sizes[row] for row in bucket) for bucket in members]
        self._cells = [len(bucket) * width for bucket, width in zip(members, self.widths, strict=True)]
        self._rows = rows

    @cached_property
    def _slots(self) -> Tensor:
        rows, starts = self._rows, accumulate(self._cells, initial=0)
        firsts = torch.zeros(rows.count, dtype=torch.long)
        for bucket, width, start in zip(self.members, self.widths, starts, strict=False):
            firsts[bucket] = start + width * torch.arange(len(bucket))
        return to_device(firsts, rows.slots.device)[rows.slots // rows.width] + rows.columns

    @classmethod
    def of(cls, rows: Rows) -> "Buckets":
        """Rows of similar length share a bucket. On a GPU, extra calls would cost more than padding."""
        if not rows.slots.is_cpu:
            return cls(rows, [list(range(rows.count))])
        kinds = [int(math.log(max(size / _SHORT, 1), _BUCKET_RATIO)) for size in rows.sizes]
        order = sorted(range(rows.count), key=kinds.__getitem__)
        return cls(rows, [list(bucket) for _, bucket in groupby(order, kinds.__getitem__)])

    def pad(self, flat: Tensor) -> list[Tensor]:
        """[tokens, ...] to [rows, width, ...] for each bucket, with zeros as padding."""
        if len(self.members) == 1:
            return [self._rows.pad(flat)]
        cells = flat.new_zeros(sum(self._cells), *flat.shape[1:]).index_copy_(0, self._slots, flat)
        grids = zip(cells.split(self._cells), self.widths, strict=True)
        return [grid.unflatten(0, (-1, width)) for grid, width in grids]

    def unpad(self, grids: Sequence[Tensor]) -> Tensor:
        if len(grids) == 1:
            return self._rows.unpad(grids[0])
        return torch.cat([grid.flatten(0, 1) for grid in grids]).index_select(0, self._slots)

    def crop(self, mask: Tensor) -> list[Tensor]:
        """Each bucket's part of a mask of [rows, queries, keys]."""
        if len(self.members) == 1:
            return [mask]
        return [mask[bucket, :width, :width] for bucket, width in zip(self.members, self.widths, strict=True)]


class PrefixTrees:
    """Each source's targets as one tree of decoder inputs, in which a shared prefix stands once.

    A node attends to its ancestors and takes its depth as its position, so it computes exactly what it
    would in a row of its own.
    """

    def __init__(
        self, trunks: Sequence[Tokens], targets: Sequence[Sequence[Tokens]], device: torch.device
    ) -> None:
        """A trunk comes before all of a source's targets: a start token, or a whole prompt."""
        trees = [_Tree(trunk, texts) for trunk, texts in zip(trunks, targets, strict=True)]
        self.rows = Rows([len(tree.tokens) for tree in trees], device)
        self._trees_and_offsets = list(zip(trees, accumulate(self.rows.sizes, initial=0), strict=False))
        self.tokens = flat_tokens((tree.tokens for tree in trees), device)
        self.positions = flat_tokens((tree.depths for tree in trees), device)
        self._ends = flat_tokens((tree.ends for tree in trees), device)
        predictors: list[int] = []
        rows: list[int] = []
        for tree, first in self._trees_and_offsets:
            rows += [len(predictors) + node - tree.fork for node in tree.paths]
            predictors += range(first + tree.fork, first + len(tree.tokens))
        # The nodes that predict a token of a target, and for each such token in turn, which of them does.
        self.predictors, self.logit_rows = flat_tokens([predictors], device), flat_tokens([rows], device)

    def visible(self) -> Tensor:
        """[sources, queries, keys]: is the key the query itself or one of its ancestors?"""
        node = torch.arange(self.rows.width, device=self.tokens.device)
        below = (node <= node[:, None]) & (node[:, None] < self.rows.pad(self._ends)[:, None, :])
        # Padding sees the root, since a softmax over nothing is NaN.
        return below | (node == 0)

    def levels(self) -> list[tuple[list[int], list[int]]]:
        """For each depth: its nodes, and where each one's parent stands among those of the depth before."""
        levels: list[tuple[list[int], list[int]]] = []
        for tree, first in self._trees_and_offsets:
            for node, depth in enumerate(tree.depths):
                if depth == len(levels):
                    levels.append(([], []))
                levels[depth][0].append(first + node)
                # In depth-first order, the parent is the latest node one level up.
                levels[depth][1].append(len(levels[depth - 1][0]) - 1 if depth else 0)
        return levels


class _Tree:
    """Nodes in depth-first order, so that the subtree of node i is the range from i to ends[i]."""

    def __init__(self, trunk: Tokens, targets: Sequence[Tokens]) -> None:
        self.tokens, self.depths, self.ends = list(trunk), list(range(len(trunk))), [0] * len(trunk)
        self.fork = len(trunk) - 1
        self._children: dict[tuple[int, int], int] = {}
        paths = {target: self._insert(target) for target in sorted(targets)}
        self.ends[: len(trunk)] = [len(self.tokens)] * len(trunk)
        self.paths = [node for target in targets for node in paths[target]]

    def _insert(self, target: Tokens) -> list[int]:
        path = [self.fork]
        for token in target[:-1]:
            node = self._children.setdefault((path[-1], token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(self.fork + len(path))
                self.ends.append(0)
            path.append(node)
        for node in path:
            self.ends[node] = len(self.tokens)
        return path
