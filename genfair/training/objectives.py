"""An objective turns the example losses of a whole optimizer batch into weights that sum to 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from genfair.config.recipe import ObjectiveSettings, TrainingSettings
from genfair.training.losses import hardest


class Objective(Protocol):
    @property
    def reads_losses(self) -> bool:
        """False if the weights never depend on the losses, which saves the pass that finds them."""

    def weights(self, losses: Tensor) -> Tensor: ...


class Uniform:
    reads_losses = False

    def weights(self, losses: Tensor) -> Tensor:
        return torch.full_like(losses, 1 / len(losses))


@dataclass(frozen=True)
class Selective:
    gamma: float
    # If given, select within each run of this many examples and round down, as the paper's code does.
    within: int | None = None

    @property
    def reads_losses(self) -> bool:
        return self.gamma < 1

    def weights(self, losses: Tensor) -> Tensor:
        chosen = torch.zeros_like(losses)
        size = self.within or len(losses)
        rounded = math.floor if self.within else math.ceil
        for part, marks in zip(losses.split(size), chosen.split(size), strict=True):
            marks[hardest(part, self.gamma, rounded)] = 1
        return chosen / chosen.sum()


OBJECTIVES: dict[str, Callable[[ObjectiveSettings, TrainingSettings], Objective]] = {
    "ce": lambda objective, training: Uniform(),
    "selective": lambda objective, training: Selective(
        objective.gamma, training.micro_batch_size if objective.selects_by_micro_batch else None
    ),
}
