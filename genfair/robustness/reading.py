"""Outputs to what a measure compares: findings, decisions, scores or words."""

import re
from functools import cached_property

import numpy as np
from rapidfuzz.distance import Indel

from genfair.config.functions import result_name
from genfair.config.specification import Priority
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness.inputs import Floats, Ints
from genfair.metrics.chexpert import IS_FINDING
from genfair.metrics.metric import Metric
from genfair.metrics.scorer import Scorer
from genfair.robustness.cells import decision_in_text, decisions_in_column
from genfair.robustness.plan import PriorityPlan

_WORD = re.compile(r"\w+")


class Reader:
    def __init__(self, outputs: Table, cases: Table, scorer: Scorer) -> None:
        self._outputs, self._cases, self._scorer = outputs, cases, scorer

    def read(
        self, plan: PriorityPlan, decision: str | None, before: Ints, after: Ints
    ) -> tuple[Floats, Floats]:
        """Both sides of each pair, as a row of numbers. NaN is a side that has no value."""
        priority = plan.priority
        if priority.compares == "outputs":
            changes = map(self._distance, before, after)
            return np.zeros((len(before), 1)), np.fromiter(changes, np.float64)[:, None]
        rows, places = np.unique(np.concatenate([before, after]), return_inverse=True)
        if priority.compares == "findings":
            values = self._scorer.tools.observations(self._predictions)[rows][:, IS_FINDING].astype(
                np.float64
            )
        elif priority.compares == "decisions":
            values = self._decisions(plan, decision, rows)[:, None]
        else:
            values = self._scores(plan, rows)[:, None]
        return values[places[: len(before)]], values[places[len(before) :]]

    @cached_property
    def _predictions(self) -> list[str]:
        return self._outputs.text("prediction")

    def _distance(self, first: int, second: int) -> float:
        """One less the F1 of the words that both have in order. Unlike ROUGE-L, it reads any alphabet."""
        return Indel.normalized_distance(
            *(_WORD.findall(self._predictions[row].casefold()) for row in (first, second))
        )

    def _decisions(self, plan: PriorityPlan, column: str | None, rows: Ints) -> Floats:
        positive = plan.priority.positive
        if column is None:
            return np.array([decision_in_text(self._predictions[row], positive) for row in rows], np.float64)
        found = self._outputs.require(column, f"{plan.origin} names it under 'decision'.")
        return decisions_in_column(self._outputs.take(rows), found, positive)

    def sign(self, priority: Priority) -> int:
        """-1 where a lower score is a better one."""
        if priority.needs_references:
            return self._scorer.metrics[result_name(priority.metric)].scale.sign
        return -1 if priority.score in self._scorer.tools.settings.lower_is_better else 1

    def _scores(self, plan: PriorityPlan, rows: Ints) -> Floats:
        priority, (low, high) = plan.priority, plan.priority.range
        if priority.score:
            column = self._outputs.require(priority.score, f"{plan.origin} names it under 'score'.")
            scores = self._outputs.numbers(column)[rows]
        else:
            scores = self._metric_scores(self._scorer.metrics[result_name(priority.metric)], rows)
        if (outside := np.flatnonzero((scores < low) | (scores > high))).size:
            raise InputError(
                f"{self._outputs.where(rows[outside[0]])}: '{priority.score_name}' is not from {low:g} to "
                f"{high:g}. The bound rests on the scale's ends, so give them, as in range: [1, 5]."
            )
        return scores

    def _metric_scores(self, metric: Metric, rows: Ints) -> Floats:
        """A row without a reference has no score."""
        outputs = self._outputs.take(rows)
        known = np.array([bool(text) for text in outputs.text("reference")], dtype=bool)
        scores = np.full(len(rows), np.nan)
        if known.any():
            texts = map(outputs.take(known).text, ("prediction", "reference"))
            corpus = list(filter(None, self._cases.text("reference")))
            scores[known] = metric.by_example(
                self._scorer.statistics(*texts, corpus=corpus, only=[metric.name])
            )
        # A built-in leaves its range only by a trifle, as BERTScore can.
        return scores.clip(*metric.scale.range) if metric.scale.range and not metric.source else scores
