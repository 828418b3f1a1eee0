"""The tuned step: score every example without gradients, then back-propagate only what counts.

The model enters the loss through one value for each target: the reference's cross-entropy, or a candidate's
log-probability. Autograd gives the slope (the partial derivative) of the loss in each value. By the chain
rule, the sum of slope times value has the same gradient as the loss. That sum can be split over any
passes and ranks, and a target whose slope is zero need not be run again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from genfair.config.recipe import ObjectiveSettings
from genfair.models.protocol import Encoded
from genfair.training.example_loss import example_losses, uses_candidates
from genfair.training.objectives import Objective
from genfair.training.passes import Piece
from genfair.training.runner import PassRunner


@dataclass(frozen=True)
class Example:
    id: str
    source: Encoded
    reference: Encoded
    candidates: tuple[Encoded, ...] = ()
    quality: tuple[float, ...] = ()
    sampling_weight: float = 1.0
    """How many times an epoch draws this example, on average."""


@dataclass(frozen=True)
class StepResult:
    """The loss and its two parts, as weighted means over the selected examples."""

    loss: float
    cross_entropy: float
    ranking: float
    selected: list[str]


class Step:
    """Call it with an optimizer batch, the same on every rank, to accumulate that batch's gradients."""

    def __init__(self, runner: PassRunner, objective: Objective, settings: ObjectiveSettings) -> None:
        self._runner, self._objective, self._settings = runner, objective, settings

    def __call__(self, batch: Sequence[Example]) -> StepResult:
        settings = self._settings
        quality = _padded([example.quality for example in batch], torch.nan)
        lengths = _padded([[text.size for text in example.candidates] for example in batch], 1)
        used = uses_candidates(quality, settings).tolist()
        pieces = [
            Piece(row, 0, example.source, [example.reference, *(example.candidates if used[row] else ())])
            for row, example in enumerate(batch)
        ]
        values = self._score(pieces, 1 + quality.shape[1]).requires_grad_()

        losses, ranking = example_losses(values[:, 0], values[:, 1:], lengths, quality, settings)
        if not losses.isfinite().all():
            return StepResult(torch.nan, torch.nan, torch.nan, [])
        weights = self._objective.weights(losses.detach(), [example.id for example in batch])
        if power := settings.length_power:
            weights = weights * weights.new_tensor([example.reference.size for example in batch]) ** power
            weights = weights / weights.sum()
        loss = weights @ losses
        (slopes,) = torch.autograd.grad(loss, values)

        selected = weights.nonzero().flatten().tolist()
        # The logged cross-entropy comes from the backward pass, since the scoring pass may be skipped.
        learnt = self._runner.learn([pieces[row] for row in selected], slopes.tolist())
        cross_entropy = weights[selected] @ weights.new_tensor([learnt[row] for row in selected])
        loss = loss - weights @ values[:, 0] + cross_entropy
        ids = [batch[row].id for row in selected]
        return StepResult(loss.item(), cross_entropy.item(), (weights @ ranking).item(), ids)

    def _score(self, pieces: list[Piece], columns: int) -> Tensor:
        """The values with dropout off, as [examples, 1 + candidates]. A value that is not needed is 0."""
        is_needed = self._objective.needs_losses or any(len(piece.targets) > 1 for piece in pieces)
        found = self._runner.score(pieces) if is_needed else {}
        rows = [[found.get((row, column), 0) for column in range(columns)] for row in range(len(pieces))]
        return torch.tensor(rows, dtype=torch.float64)


def _padded(rows: Sequence[Sequence[float]], padding: float) -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.float64) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=padding)
