"""An objective turns the example losses of a whole optimizer batch into weights. These see no group."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from genfair.seeds import shuffled
from genfair.training.selection import micro_batch_selective_loss, selective_loss


class Objective:
    """Plain cross-entropy, from which the others depart. Every rank makes the same calls on its own copy."""

    reads_losses = False
    """Whether the weights depend on the losses. If they do not, the scoring pass may be skipped."""

    def epoch(self, ids: Sequence[str], *seed: int | str) -> list[int]:
        """The positions of an epoch's examples, in order: as many as there are ids."""
        return shuffled(ids, *seed)

    def weights(self, losses: Tensor, ids: Sequence[str]) -> Tensor:
        """A weight for each example's loss. The weights sum to 1, or do so on average."""
        return torch.full_like(losses, 1 / len(losses))

    def state(self) -> dict[str, Any]:
        """What the objective has learnt, which is added to each step's record."""
        return {}

    def restore(self, record: Mapping[str, Any]) -> None:
        """Take up the state in the last record of a stopped run."""


class Selective(Objective):
    def __init__(self, gamma: float, within: int | None = None) -> None:
        """With `within`, examples are selected within micro-batches of that size."""
        self.gamma, self.within, self.reads_losses = gamma, within, gamma < 1

    def weights(self, losses: Tensor, ids: Sequence[str]) -> Tensor:
        losses = losses.detach().requires_grad_()
        if self.within:
            loss = micro_batch_selective_loss(losses, self.gamma, self.within)
        else:
            loss = selective_loss(losses, self.gamma)
        return torch.autograd.grad(loss, losses)[0]


def weigh_by_length(weights: Tensor, lengths: Sequence[int], power: float) -> Tensor:
    """Apply `objective.length_power`, after any selection."""
    if not power:
        return weights
    weights = weights * weights.new_tensor(lengths) ** power
    return weights / weights.sum()
