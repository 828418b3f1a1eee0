"""The tuned step: score every example without gradients, then back-propagate only what counts.

The scoring pass fixes which examples are selected and which hinges are active. What is left of the loss is
linear in the targets' scores, so it can be split over any micro-batches and ranks, and a candidate whose
coefficient is zero need not be run again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from genfair.config.recipe import ObjectiveSettings, TrainingSettings
from genfair.distributed.engine import Engine
from genfair.models.packing import send
from genfair.models.protocol import Encoded, TargetScores
from genfair.training.baselines import Groups
from genfair.training.losses import ranking_loss
from genfair.training.methods import build_objective
from genfair.training.passes import Piece, plan_passes

# Hinges that cancel leave rounding error. A true coefficient is a sum of fractions, and far larger.
_CANCELLED = 1e-12


@dataclass(frozen=True)
class Example:
    id: str
    source: Encoded
    reference: Encoded
    candidates: tuple[Encoded, ...] = ()
    quality: tuple[float, ...] = ()
    draws: float = 1.0
    """How often an epoch takes it, on average."""


@dataclass(frozen=True)
class Outcome:
    """The loss and its two parts, as weighted means over the selected examples."""

    loss: float
    cross_entropy: float
    ranking: float
    selected: list[str]


@dataclass(frozen=True)
class _Scored:
    """For each example: its loss, its ranking loss, and that loss's slope in each candidate's score."""

    losses: Tensor
    ranking: Tensor
    slopes: Tensor


@dataclass(frozen=True)
class _Work:
    """An example's share of the loss: `weight` times the first target's cross-entropy, plus
    `coefficients` times the targets' log-probabilities."""

    source: Encoded
    targets: list[Encoded]
    weight: float
    coefficients: list[float]


class Step:
    """Call it with an optimizer batch, the same on every rank, to accumulate that batch's gradients."""

    def __init__(
        self,
        engine: Engine,
        objective: ObjectiveSettings,
        training: TrainingSettings,
        groups: Groups | None = None,
    ) -> None:
        self._engine, self._model, self._ranks = engine, engine.wrapped, engine.ranks
        self._settings, self._training = objective, training
        self.objective = build_objective(objective, training, groups or {})

    def __call__(self, batch: Sequence[Example]) -> Outcome:
        if self.objective.reads_losses or self._settings.ranks_candidates:
            scored = self._score(batch)
        else:
            nothing = torch.zeros(len(batch), dtype=torch.float64)
            scored = _Scored(nothing, nothing, torch.zeros(len(batch), 0))
        if not scored.losses.isfinite().all():
            return Outcome(torch.nan, torch.nan, torch.nan, [])
        weights = self.objective.weights(scored.losses, [example.id for example in batch])
        if power := self._settings.length_power:
            weights = weights * weights.new_tensor([one.reference.size for one in batch]) ** power
            weights /= weights.sum()
        selected = weights.nonzero().squeeze(1).tolist()
        work = [self._plan(batch[i], weights[i].item(), scored.slopes[i].tolist()) for i in selected]
        cross_entropy, ranking = self._backward(work), (weights @ scored.ranking).item()
        loss = cross_entropy + self._settings.rank_weight * ranking
        return Outcome(loss, cross_entropy, ranking, [batch[i].id for i in selected])

    def _score(self, batch: Sequence[Example]) -> _Scored:
        # Candidates that are all equally good have no ranking loss.
        ranked = [self._settings.ranks_candidates and len(set(example.quality)) > 1 for example in batch]
        targets = [[one.reference, *one.candidates * used] for one, used in zip(batch, ranked, strict=True)]
        measured = self._measure([example.source for example in batch], targets)
        quality = [
            torch.tensor(example.quality * used, dtype=torch.float64)
            for example, used in zip(batch, ranked, strict=True)
        ]
        scores = measured[:, 1:].requires_grad_()
        padded = pad_sequence(quality, batch_first=True, padding_value=torch.nan)
        ranking = ranking_loss(scores, padded, self._settings.margin)
        (slopes,) = torch.autograd.grad(ranking.sum(), scores)
        ranking = ranking.detach()
        return _Scored(measured[:, 0] + self._settings.rank_weight * ranking, ranking, slopes)

    @torch.no_grad()
    def _measure(self, sources: list[Encoded], targets: list[list[Encoded]]) -> Tensor:
        """A row an example: its reference's cross-entropy, then its candidates' scores."""
        self._model.eval()
        passes = self._deal(sources, targets)
        # Within one autocast, the passes share their casts of the weights.
        with self._ranks.autocast():
            found = [self._forward(part, sources, targets) for part in passes]
        pieces, own = [], []
        for part, one in zip(passes, found, strict=True):
            scores = one.log_prob / one.length**self._settings.length_penalty
            own += [torch.stack([one.cross_entropy, scores], 1)] * bool(part)
            pieces += [(piece.example, piece.first + j) for piece in part for j in range(len(piece.targets))]
        values = torch.cat(own).tolist() if own else []
        measured = torch.zeros(len(sources), max(map(len, targets)), dtype=torch.float64)
        for (example, target), pair in self._ranks.gather(list(zip(pieces, values, strict=True))):
            measured[example, target] = pair[target > 0]
        return measured

    def _plan(self, example: Example, weight: float, slopes: list[float]) -> _Work:
        settings = self._settings
        pairs = zip(example.candidates, slopes, strict=False)
        active = [(candidate, slope) for candidate, slope in pairs if abs(slope) > _CANCELLED]
        coefficients = [
            weight * settings.rank_weight * slope / candidate.size**settings.length_penalty
            for candidate, slope in active
        ]
        targets = [example.reference, *(candidate for candidate, _ in active)]
        return _Work(example.source, targets, weight, [0.0, *coefficients])

    def _backward(self, work: list[_Work]) -> float:
        """Accumulate the gradients, and return the weighted cross-entropy over all ranks."""
        self._model.train()
        sources, targets = [item.source for item in work], [item.targets for item in work]
        passes = self._deal(sources, targets)
        total = torch.zeros((), device=self._ranks.device)
        for number, part in enumerate(passes, 1):
            shares = [
                (work[piece.example].weight * (target == 0), work[piece.example].coefficients[target])
                for piece in part
                for target in range(piece.first, piece.first + len(piece.targets))
            ]
            with self._engine.accumulating(last=number == len(passes)):
                found = self._forward(part, sources, targets)
                factors = torch.tensor(shares or [(0.0, 0.0)], dtype=found.log_prob.dtype)
                weights, coefficients = send(factors, self._ranks.device).T
                cross_entropy, linear = found.cross_entropy @ weights, found.log_prob @ coefficients
                # Gradients are averaged over ranks, and the weights already sum to 1 over all of them.
                self._engine.backward((cross_entropy + linear) * self._ranks.count)
            total += cross_entropy.detach()
        return sum(self._ranks.gather([total.item()]))

    def _deal(self, sources: list[Encoded], targets: list[list[Encoded]]) -> list[list[Piece]]:
        """This rank's passes. All ranks have as many, so some may be empty."""
        index, count = self._ranks.index, self._ranks.count
        rounds = plan_passes(sources, targets, self._training.micro_batch_size, count)
        return [pieces[index::count] for pieces in rounds]

    def _forward(
        self, part: list[Piece], sources: list[Encoded], targets: list[list[Encoded]]
    ) -> TargetScores:
        # A rank with nothing to do must still make the call.
        part = part or [Piece(0, 0, sources[0], targets[0][:1])]
        with self._ranks.autocast():
            scores: TargetScores = self._model(
                [piece.source for piece in part],
                [piece.targets for piece in part],
                self._training.label_smoothing,
            )
        return scores
