"""Outputs to what a measure compares: findings, decisions, scores or words."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from rapidfuzz.distance import Indel

from genfair.auditing.scoring import IS_FINDING
from genfair.config.audit import AuditSettings
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness.inputs import Bools, Floats, Ints
from genfair.metrics import bertscore, rouge
from genfair.metrics.chexpert import Labeler, example_f1, positives
from genfair.robustness.cells import decision_in_text, decisions_in_column
from genfair.robustness.plan import StressTest

_WORD = re.compile(r"\w+")


class Reader:
    def __init__(self, outputs: Table, settings: AuditSettings, labeler: Labeler) -> None:
        self._outputs, self._settings, self._labeler = outputs, settings, labeler

    def read(
        self, plan: StressTest, decision: str | None, before: Ints, after: Ints
    ) -> tuple[Floats, Floats]:
        """Both sides of each pair, as a row of numbers. NaN is a side that has no value."""
        priority = plan.priority
        if priority.compares == "outputs":
            changes = map(self._distance, before, after)
            return np.zeros((len(before), 1)), np.fromiter(changes, np.float64)[:, None]
        rows, places = np.unique(np.concatenate([before, after]), return_inverse=True)
        if priority.compares == "findings":
            values = self._found[rows][:, IS_FINDING].astype(np.float64)
        elif priority.compares == "decisions":
            values = self._decisions(plan, decision, rows)[:, None]
        else:
            values = (self._given_scores if priority.score else self._scores)(plan, rows)[:, None]
        return values[places[: len(before)]], values[places[len(before) :]]

    @cached_property
    def _predictions(self) -> list[str]:
        return self._outputs.text("prediction")

    @cached_property
    def _found(self) -> Bools:
        return self._observations(self._predictions)

    def _observations(self, texts: Sequence[str]) -> Bools:
        return positives(self._labeler.label(texts), self._settings.uncertain)

    def _distance(self, first: int, second: int) -> float:
        """One less the F1 of the words that both have in order. Unlike ROUGE-L, it reads any alphabet."""
        return Indel.normalized_distance(
            *(_WORD.findall(self._predictions[row].casefold()) for row in (first, second))
        )

    def _decisions(self, plan: StressTest, column: str | None, rows: Ints) -> Floats:
        positive = plan.priority.positive
        if column is None:
            return np.array([decision_in_text(self._predictions[row], positive) for row in rows], np.float64)
        found = self._outputs.require(column, f"{plan.origin} names it under 'decision'.")
        return decisions_in_column(self._outputs.take(rows), found, positive)

    def _given_scores(self, plan: StressTest, rows: Ints) -> Floats:
        column = self._outputs.require(plan.priority.score or "", f"{plan.origin} names it under 'score'.")
        scores, (low, high) = self._outputs.numbers(column)[rows], plan.priority.range
        if (outside := np.flatnonzero((scores < low) | (scores > high))).size:
            raise InputError(
                f"{self._outputs.where(rows[outside[0]])}: '{column}' is not from {low:g} to {high:g}. "
                "The bound rests on the scale's ends, so give them, as in range: [1, 5]."
            )
        return scores

    def _scores(self, plan: StressTest, rows: Ints) -> Floats:
        metric, stated = plan.priority.metric, self._outputs.text("reference")
        predictions, references = [self._predictions[row] for row in rows], [stated[row] for row in rows]
        if metric == "chexpert_f1":
            scores = example_f1(self._found[rows], self._observations(references))
        elif metric == "bertscore":
            model = self._settings.bertscore_model or bertscore.DEFAULT_MODEL
            scores = bertscore.bert_scores(predictions, references, model).clip(0, 1)
        else:
            scores = rouge.rouge_scores(predictions, references, [metric])[metric]
        return np.where([bool(text) for text in references], scores, np.nan)
