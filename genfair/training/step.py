"""The tuned step: score every example without gradients, then back-propagate only what counts.

The model enters the loss through one value for each target: the reference's cross-entropy, or a candidate's
log-probability. Autograd gives the slope (the partial derivative) of the loss in each value. By the chain
rule, the sum of slope times value has the same gradient as the loss. That sum can be split over any
micro-batches and ranks, and a target whose slope is zero need not be run again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from genfair.config.recipe import ObjectiveSettings
from genfair.distributed.engine import Engine
from genfair.models.packing import to_device
from genfair.models.protocol import Encoded, TargetScores
from genfair.training.example_loss import example_losses, uses_candidates
from genfair.training.objectives import Objective
from genfair.training.passes import Piece, plan_passes

# Terms that cancel leave rounding error. Below this share of an example's steepest slope, a slope is zero.
_NEGLIGIBLE = 1e-12

_Position = tuple[int, int]
"""An example's index in its batch, and a target's index in that example. Target 0 is the reference."""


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

    def __init__(self, engine: Engine, objective: Objective, settings: ObjectiveSettings) -> None:
        self._engine, self._model, self._ranks = engine, engine.wrapped, engine.ranks
        self._objective, self._settings, self._training = objective, settings, engine.settings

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

        is_selected = weights != 0
        selected = list(compress(batch, is_selected.tolist()))
        # The logged cross-entropy comes from the backward pass, since the scoring pass may be skipped.
        cross_entropy = weights[is_selected] @ self._backward(selected, slopes[is_selected])
        loss = loss - weights @ values[:, 0] + cross_entropy
        ids = [example.id for example in selected]
        return StepResult(loss.item(), cross_entropy.item(), (weights @ ranking).item(), ids)

    @torch.no_grad()
    def _score(self, batch: Sequence[Example], quality: Tensor) -> Tensor:
        """The values with dropout off, as [examples, 1 + candidates]. A value that is not needed is 0."""
        values = quality.new_zeros(len(batch), 1 + quality.shape[1])
        used = uses_candidates(quality, self._settings).tolist()
        if not any(used) and not self._objective.needs_losses:
            return values
        targets = [
            [example.reference, *example.candidates] if is_used else [example.reference]
            for example, is_used in zip(batch, used, strict=True)
        ]
        passes = self._shard(batch, targets)
        self._model.eval()
        # Within one autocast, the passes share their casts of the weights.
        with self._ranks.autocast():
            outputs = [self._forward(pieces, batch[0]) for pieces in passes]
        for position, value in self._gather(passes, outputs).items():
            values[position] = value
        return values

    def _backward(self, batch: Sequence[Example], slopes: Tensor) -> Tensor:
        """Back-propagate slope times value, with dropout on. Returns each reference's cross-entropy."""
        targets, kept_slopes = [], []
        for example, (reference_slope, *candidate_slopes) in zip(batch, slopes.tolist(), strict=True):
            threshold = _NEGLIGIBLE * max(map(abs, candidate_slopes), default=0)
            is_active = [abs(slope) > threshold for slope in candidate_slopes]
            targets.append([example.reference, *compress(example.candidates, is_active)])
            kept_slopes.append([reference_slope, *compress(candidate_slopes, is_active)])
        passes, outputs = self._shard(batch, targets), []
        self._model.train()
        for number, pieces in enumerate(passes, 1):
            pass_slopes = [kept_slopes[example][target] for example, target in _positions(pieces)]
            with self._engine.accumulating(last=number == len(passes)):
                values = self._forward(pieces, batch[0])
                loss = values @ to_device(torch.tensor(pass_slopes, dtype=values.dtype), values.device)
                # Gradients are averaged over ranks, and the weights already sum to 1 over all of them.
                self._engine.backward(loss * self._ranks.count)
            outputs.append(values.detach())
        gathered = self._gather(passes, outputs)
        return slopes.new_tensor([gathered[example, 0] for example in range(len(batch))])

    def _shard(self, batch: Sequence[Example], targets: list[list[Encoded]]) -> list[list[Piece]]:
        """This rank's micro-batches. Every rank has the same number, so some may be empty."""
        index, count = self._ranks.index, self._ranks.count
        sources = [example.source for example in batch]
        rounds = plan_passes(sources, targets, self._training.micro_batch_size, count)
        return [pieces[index::count] for pieces in rounds]

    def _forward(self, pieces: list[Piece], filler: Example) -> Tensor:
        """A value for each target. A rank with no pieces must still call the model, and runs `filler`."""
        run = pieces or [Piece(0, 0, filler.source, [filler.reference])]
        sources, targets = [piece.source for piece in run], [piece.targets for piece in run]
        with self._ranks.autocast():
            scores: TargetScores = self._model(sources, targets, self._training.label_smoothing)
        is_reference = to_device(torch.tensor([j == 0 for _, j in _positions(run)]), self._ranks.device)
        values = torch.where(is_reference, scores.cross_entropy, scores.log_prob)
        return values if pieces else values[:0]

    def _gather(self, passes: list[list[Piece]], outputs: list[Tensor]) -> dict[_Position, float]:
        """The values of all ranks' passes."""
        positions = [position for pieces in passes for position in _positions(pieces)]
        return dict(self._ranks.gather(list(zip(positions, torch.cat(outputs).tolist(), strict=True))))


def _positions(pieces: list[Piece]) -> list[_Position]:
    return [(piece.example, piece.first + j) for piece in pieces for j in range(len(piece.targets))]


def _padded(rows: Sequence[Sequence[float]], padding: float) -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.float64) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=padding)
