"""A table of outputs to its measures: the metrics on its texts, and the scores in its columns."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from genfair.auditing.constant import best_constant_scores
from genfair.config.audit import AuditSettings
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness import Measure, Scale
from genfair.metrics import clinical, rouge
from genfair.metrics.metric import Metric
from genfair.metrics.scorer import Scorer, describe, no_scores, scale_of
from genfair.metrics.tools import Tools


class TableScorer(Scorer):
    """Scores any number of systems against the references of one table."""

    def __init__(self, table: Table, settings: AuditSettings, tools: Tools | None = None) -> None:
        super().__init__(settings.text_metrics, settings)
        self.tools = tools or self.tools
        self.settings, self.references = settings, table.text("reference") if self.metrics else []
        self._columns = [column_metric(name, settings) for name in settings.score]
        self._corpus = self.references

    def for_part(self, table: Table) -> Self:
        """For some of the rows. What a metric learns from all references, as CIDEr does, stays the same."""
        part = copy.copy(self)
        part.references = table.text("reference") if self.metrics else []
        vars(part).pop("constant_output", None)
        return part

    def score(self, table: Table) -> dict[str, Measure]:
        """`table` holds one system's outputs for the same rows."""
        given = {each.name: each.measure({each.name: table.numbers(each.name)}) for each in self._columns}
        if not self.metrics:
            return given
        measures = self.score_texts(table.text("prediction"))
        for name, measure in measures.items():
            if not measure.scored.any():
                raise no_scores(self.metrics[name])
        return measures | given

    def score_texts(self, outputs: list[str]) -> dict[str, Measure]:
        return self.measures(self.statistics(outputs, self.references, corpus=self._corpus))

    def count_findings(self, outputs: list[str]) -> dict[str, int] | None:
        """None without a CheXpert metric. Straight after these were scored, nothing is labelled again."""
        if not self.in_family(clinical.FAMILY):
            return None
        return clinical.total_findings(*map(self.tools.observations, (outputs, self.references)))

    @cached_property
    def constant_output(self) -> dict[str, float]:
        kinds = self.in_family(rouge.FAMILY)
        return best_constant_scores(self.references, kinds) if kinds else {}

    def provenance(self) -> dict[str, Any]:
        """Each metric, and the labeler and the model behind the figures."""
        metrics = self.describe() | {each.name: describe(each) for each in self._columns}
        is_labelled = self.in_family(clinical.FAMILY) or self.settings.reads_findings
        return {
            "labeler": self.tools.describe_labeler() if is_labelled else None,
            "bertscore_model": self.identity("bertscore") if "bertscore" in self.settings.metric else None,
            "metrics": metrics,
        }


def column_metric(name: str, settings: AuditSettings) -> Metric:
    """A score that was computed elsewhere. Its statistics are the table's own column."""
    metric = Metric(name, name, "Computed elsewhere.", lambda *_: {}, scale=Scale(), source="column")
    return replace(metric, scale=scale_of(metric, settings))


def require_scores(table: Table, settings: AuditSettings) -> None:
    for name in settings.score:
        if np.isnan(table.numbers(table.require(name, "Name a column of numbers with --score."))).all():
            raise InputError(f"{table.name}: '{name}' is empty in every row. Name another with --score.")
