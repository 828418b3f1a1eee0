"""The tuned step: score every example without gradients, then back-propagate only what counts.

The model enters the loss through one value for each target: the reference's cross-entropy, or a candidate's
log-probability. Autograd gives the slope (the partial derivative) of the loss in each value. By the chain
rule, the sum of slope times value has the same gradient as the loss. That sum can be split over any
passes and ranks, and a target whose slope is zero need not be run again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from genfair.config.recipe import ObjectiveSettings
from genfair.models.protocol import Encoded
from genfair.training.example_loss import example_losses, uses_candidates
from genfair.training.objectives import Objective
from genfair.training.passes import Piece
from genfair.training.runner import PassRunner

# Terms that cancel leave rounding error. Below this share of an example's steepest slope, a slope is zero.
_NEGLIGIBLE = 1e-12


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
        values = self._score(batch, quality).requires_grad_()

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
        cross_entropy = weights[selected] @ self._backward(batch, selected, slopes)
        loss = loss - weights @ values[:, 0] + cross_entropy
        ids = [batch[row].id for row in selected]
        return StepResult(loss.item(), cross_entropy.item(), (weights @ ranking).item(), ids)

    def _score(self, batch: Sequence[Example], quality: Tensor) -> Tensor:
        """The values with dropout off, as [examples, 1 + candidates]. A value that is not needed is 0."""
        used = uses_candidates(quality, self._settings).tolist()
        found = {}
        if any(used) or self._objective.needs_losses:
            pieces = [
                Piece(row, 0, example.source, [example.reference, *(example.candidates if used[row] else ())])
                for row, example in enumerate(batch)
            ]
            found = self._runner.score(pieces)
        columns = range(1 + quality.shape[1])
        return quality.new_tensor([[found.get((row, j), 0) for j in columns] for row in range(len(batch))])

    def _backward(self, batch: Sequence[Example], rows: list[int], slopes: Tensor) -> Tensor:
        """Back-propagate slope times value for these rows, and return each one's cross-entropy."""
        pieces, kept_slopes = [], {}
        for row, (reference_slope, *candidate_slopes) in zip(rows, slopes[rows].tolist(), strict=True):
            example, threshold = batch[row], _NEGLIGIBLE * max(map(abs, candidate_slopes), default=0)
            is_active = [abs(slope) > threshold for slope in candidate_slopes]
            pieces.append(
                Piece(row, 0, example.source, [example.reference, *compress(example.candidates, is_active)])
            )
            own_slopes = [reference_slope, *compress(candidate_slopes, is_active)]
            kept_slopes |= {(row, target): slope for target, slope in enumerate(own_slopes)}
        found = self._runner.learn(pieces, kept_slopes)
        return slopes.new_tensor([found[row, 0] for row in rows])


def _padded(rows: Sequence[Sequence[float]], padding: float) -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.float64) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=padding)
