"""An objective turns the example losses of a whole optimizer batch into weights. These see no group."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from genfair.seeds import shuffled
from genfair.training.losses import hardest


class Objective:
    """Plain cross-entropy, from which the others depart. Every rank makes the same calls on its own copy."""

    @property
    def reads_losses(self) -> bool:
        """False if the weights never depend on the losses, which saves the pass that finds them."""
        return False

    def epoch(self, ids: Sequence[str], *seed: int | str) -> list[int]:
        """The positions of an epoch's examples, in order: as many as there are ids."""
        return shuffled(ids, *seed)

    def weights(self, losses: Tensor, ids: Sequence[str]) -> Tensor:
        """They sum to 1, or do so on average."""
        return torch.full_like(losses, 1 / len(losses))

    def state(self) -> dict[str, Any]:
        """What it has learnt, to join each step's record."""
        return {}

    def restore(self, record: Mapping[str, Any]) -> None:
        """Go on from the last record before a stop."""


@dataclass(frozen=True)
class Selective(Objective):
    gamma: float
    # If given, select within each run of this many examples and round down, as the paper's code does.
    within: int | None = None

    @property
    def reads_losses(self) -> bool:
        return self.gamma < 1

    def weights(self, losses: Tensor, ids: Sequence[str]) -> Tensor:
        chosen = torch.zeros_like(losses)
        size = self.within or len(losses)
        rounded = math.floor if self.within else math.ceil
        for part, marks in zip(losses.split(size), chosen.split(size), strict=True):
            marks[hardest(part, self.gamma, rounded)] = 1
        return chosen / chosen.sum()
