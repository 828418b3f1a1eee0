"""Layouts that spend no arithmetic on padding, and none twice on a shared prefix."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

Tokens = tuple[int, ...]


class Rows:
    """Sequences laid end to end, and their places in a padded grid, which only attention needs."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.count, self.width = len(lengths), max(lengths)
        sizes = torch.tensor(lengths)
        filled = torch.arange(self.width) < sizes[:, None]
        self.lengths = sizes.to(device)
        self.filled = filled.to(device)
        self.slots = filled.flatten().nonzero().squeeze(1).to(device)

    @property
    def columns(self) -> Tensor:
        return self.slots % self.width

    def pad(self, flat: Tensor) -> Tensor:
        """[tokens, ...] to [count, width, ...], with zeros as padding."""
        grid = flat.new_zeros(self.count * self.width, *flat.shape[1:])
        return grid.index_copy_(0, self.slots, flat).view(self.count, self.width, *flat.shape[1:])

    def unpad(self, grid: Tensor) -> Tensor:
        return grid.flatten(0, 1).index_select(0, self.slots)


class PrefixTrees:
    """Each source's targets as one tree of decoder inputs, in which a shared prefix stands once.

    A node attends to its ancestors and takes its depth as its position, so it computes exactly what it
    would in a row of its own.
    """

    def __init__(self, targets: Sequence[Sequence[Tokens]], start: int, device: torch.device) -> None:
        trees = [_Tree(own, start) for own in targets]
        sizes = [len(tree.tokens) for tree in trees]
        self.rows = Rows(sizes, device)
        self.tokens = torch.tensor([token for tree in trees for token in tree.tokens], device=device)
        self.positions = torch.tensor([depth for tree in trees for depth in tree.depths], device=device)
        self._ends = torch.tensor([end for tree in trees for end in tree.ends], device=device)
        firsts = accumulate(sizes, initial=0)
        places = [first + node for tree, first in zip(trees, firsts, strict=False) for node in tree.places]
        # For each token of each target in turn, the node that predicts it.
        self.places = torch.tensor(places, device=device)

    def visible(self) -> Tensor:
        """[sources, queries, keys]: is the key the query itself or one of its ancestors?"""
        node = torch.arange(self.rows.width, device=self.tokens.device)
        below = (node <= node[:, None]) & (node[:, None] < self.rows.pad(self._ends)[:, None, :])
        # Padding sees the root, since a softmax over nothing is NaN.
        return below | (node == 0)


class _Tree:
    """Nodes in depth-first order, so that the subtree of node i is the range from i to ends[i]."""

    def __init__(self, targets: Sequence[Tokens], start: int) -> None:
        self.tokens, self.depths, self.ends = [start], [0], [1]
        self._children: dict[tuple[int, int], int] = {}
        paths = {target: self._insert(target) for target in sorted(targets)}
        self.places = [node for target in targets for node in paths[target]]

    def _insert(self, target: Tokens) -> list[int]:
        path = [0]
        for token in target[:-1]:
            node = self._children.setdefault((path[-1], token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(len(path))
                self.ends.append(0)
            path.append(node)
        for node in path:
            self.ends[node] = len(self.tokens)
        return path
