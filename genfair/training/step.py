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
from genfair.models.protocol import Encoded, TargetScores
from genfair.training.baselines import Groups
from genfair.training.engine import Engine
from genfair.training.losses import ranking_loss
from genfair.training.methods import build_objective

# Hinges that cancel leave rounding error. A true coefficient is a sum of fractions, and far larger.
_CANCELLED = 1e-12


@dataclass(frozen=True)
class Example:
    id: str
    source: Encoded
    reference: Encoded
    candidates: tuple[Encoded, ...] = ()
    quality: tuple[float, ...] = ()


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
        by_size = sorted(range(len(sources)), key=lambda i: sources[i].size)
        rows: list[tuple[int, list[float]]] = []
        for part in self._ranks.deal(by_size, self._training.micro_batch_size):
            # A rank with nothing to do must still make the call.
            run = part or by_size[:1]
            found = self._forward([sources[i] for i in run], [targets[i] for i in run])
            scores = found.log_prob / found.length**self._settings.length_penalty
            pairs = torch.stack([found.cross_entropy, scores]).cpu().split([len(targets[i]) for i in run], 1)
            rows += [
                (i, [own[0, 0].item(), *own[1, 1:].tolist()]) for i, own in zip(part, pairs, strict=False)
            ]
        gathered = sorted(self._ranks.gather(rows))
        return pad_sequence([torch.tensor(row, dtype=torch.float64) for _, row in gathered], batch_first=True)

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
        work = sorted(work, key=lambda item: item.source.size)
        idle = [_Work(work[0].source, work[0].targets[:1], 0.0, [0.0])]
        parts = self._ranks.deal(work, self._training.micro_batch_size)
        total = torch.zeros((), device=self._ranks.device)
        for number, part in enumerate(parts, 1):
            with self._engine.accumulating(last=number == len(parts)):
                cross_entropy, linear = self._weigh(part or idle)
                # Gradients are averaged over ranks, and the weights already sum to 1 over all of them.
                self._engine.backward((cross_entropy + linear) * self._ranks.count)
            total += cross_entropy.detach()
        return sum(self._ranks.gather([total.item()]))

    def _weigh(self, part: list[_Work]) -> tuple[Tensor, Tensor]:
        found = self._forward([item.source for item in part], [item.targets for item in part])
        weights = [item.weight * (place == 0) for item in part for place in range(len(item.targets))]
        coefficients = [coefficient for item in part for coefficient in item.coefficients]
        return (
            found.cross_entropy @ found.cross_entropy.new_tensor(weights),
            found.log_prob @ found.log_prob.new_tensor(coefficients),
        )

    def _forward(self, sources: list[Encoded], targets: list[list[Encoded]]) -> TargetScores:
        with self._ranks.autocast():
            scores: TargetScores = self._model(sources, targets, self._training.label_smoothing)
        return scores
