"""Texts and columns to the numbers that the statistics take."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genfair.auditing.cohort import as_bits
from genfair.config.audit import CHEXPERT_METRICS, AuditSettings
from genfair.data.groups import group_rows
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness import Measure
from genfair.metrics import bertscore, rouge
from genfair.metrics.chexpert import OBSERVATIONS, load_labeler, positives

Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]

DERIVED_STRATA = ("findings", "length")
IS_FINDING = np.array([name != "No Finding" for name in OBSERVATIONS])


@dataclass(frozen=True, eq=False)
class Scores:
    """One system's numbers. `found` holds the observations in its outputs, if a CheXpert metric ran."""

    measures: dict[str, Measure]
    found: Bools | None


class Scorer:
    """Scores any number of systems against the references of one table, which it reads only once."""

    def __init__(self, table: Table, settings: AuditSettings) -> None:
        self.table, self.settings = table, settings
        self.rouge_kinds = [name for name in settings.text_metrics if name in rouge.KINDS]
        self.bertscore_model = settings.bertscore_model or bertscore.DEFAULT_MODEL
        self.labeler = (
            load_labeler(settings.labeler, settings.labeler_weights) if settings.needs_labeler else None
        )

    @cached_property
    def references(self) -> list[str]:
        return self.table.text(reference_column(self.table, self.settings))

    @cached_property
    def stated(self) -> Bools:
        """The observations that each reference states."""
        return self._observations(self.references)

    def score(self, table: Table) -> Scores:
        """`table` holds one system's outputs for the same rows."""
        measures = {name: Measure.mean(_numbers(table, name)) for name in self.settings.score}
        metrics, found = self.settings.text_metrics, None
        predictions = table.text("prediction") if metrics else []
        if "bertscore" in metrics:  # First, since its model is the likeliest to be missing.
            values = bertscore.bert_scores(predictions, self.references, self.bertscore_model)
            measures["bertscore"] = Measure.mean(values)
        if self.rouge_kinds:
            scores = rouge.rouge_scores(predictions, self.references, self.rouge_kinds)
            measures |= {kind: Measure.mean(values) for kind, values in scores.items()}
        if any(name in CHEXPERT_METRICS for name in metrics):
            found = self._observations(predictions)
            measures = chexpert_measures(found, self.stated) | measures
        return Scores({name: measures[name] for name in self.settings.all_metrics}, found)

    def strata(self) -> Ints | None:
        """Each row's kind of case: the combination of all that `adjust` names, or -1 if any is unknown."""
        if not self.settings.adjust:
            return None
        strata = np.zeros(len(self.table), np.intp)
        for name in self.settings.adjust:
            levels = self._levels(name)
            combined = np.unique(strata * (levels.max() + 1) + levels, return_inverse=True)[1]
            strata = np.where((strata < 0) | (levels < 0), -1, combined)
        return strata

    def tools(self) -> dict[str, Any]:
        """The labeler and the model behind the figures, for the provenance."""
        labeler = self.labeler and {
            "name": self.labeler.name,
            "version": self.labeler.version,
            "uncertain": self.settings.uncertain,
        }
        uses_bertscore = "bertscore" in self.settings.text_metrics
        return {"labeler": labeler, "bertscore_model": self.bertscore_model if uses_bertscore else None}

    def _observations(self, texts: list[str]) -> Bools:
        assert self.labeler is not None
        return positives(self.labeler.label(texts), self.settings.uncertain)

    def _levels(self, name: str) -> Ints:
        if name == "findings":
            findings: Ints = self.stated[:, IS_FINDING].sum(axis=1)
            return np.minimum(findings, 2)
        if name == "length":
            lengths = rouge.token_counts(self.references)
            return np.searchsorted(np.quantile(lengths, [0.25, 0.5, 0.75], method="inverted_cdf"), lengths)
        return column_levels(self.table, name)


def chexpert_measures(found: Bools, stated: Bools) -> dict[str, Measure]:
    hits, said, true = (each.sum(axis=1) for each in (found & stated, found, stated))
    return {
        "chexpert_precision": Measure.ratio(hits, said),
        "chexpert_recall": Measure.ratio(hits, true),
        "chexpert_f1": Measure.ratio(2 * hits, said + true),
    }


def reference_column(table: Table, settings: AuditSettings) -> str:
    if settings.text_metrics:
        return "reference"
    remedy = "--adjust findings and --adjust length read the references: name their column with --reference."
    return table.require(settings.reference or "reference", remedy)


def column_levels(table: Table, spec: str) -> Ints:
    """The strata of a column, or of its bands. Each combination of several values is a stratum."""
    try:
        members = group_rows(table, spec).members
    except InputError as error:
        raise InputError(str(error).replace("--by", "--adjust")) from None
    return np.where(members.any(axis=1), np.unique(as_bits(members), return_inverse=True)[1], -1)


def _numbers(table: Table, column: str) -> NDArray[np.float64]:
    return table.numbers(table.require(column, "Name a column of numbers with --score."))


def require_scores(table: Table, settings: AuditSettings) -> None:
    for column in settings.score:
        if np.isnan(_numbers(table, column)).all():
            raise InputError(f"{table.name}: '{column}' is empty in every row. Name another with --score.")
