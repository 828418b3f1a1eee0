"""An objective turns the example losses of a whole optimizer batch into weights. These see no group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from genfair.seeds import shuffled
from genfair.training.selection import micro_batch_selective_loss, selective_loss


class Objective:
    """Plain cross-entropy, from which the others depart. Every rank makes the same calls on its own copy."""

    @property
    def reads_losses(self) -> bool:
        """False if the weights never depend on the losses, which saves the scoring pass."""
        return False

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


@dataclass(frozen=True)
class Selective(Objective):
    gamma: float
    within: int | None = None
    """If given, examples are selected within micro-batches of this size."""

    @property
    def reads_losses(self) -> bool:
        return self.gamma < 1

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
