"""A job's scores by example: a table with no text, from which every statistic can be redone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genfair.auditing.audit import score_table
from genfair.auditing.constant import best_constant_scores
from genfair.auditing.scoring import Bools, Scorer, chexpert_measures
from genfair.auditing.warnings import about_system
from genfair.config.audit import CHEXPERT_METRICS, AuditSettings
from genfair.data.predictions import load_predictions
from genfair.data.tables import Table, read_table
from genfair.fairness import Measure
from genfair.metrics.chexpert import OBSERVATIONS
from genfair.studies.plan import Fold
from genfair.studies.sample import Sample

_LABELS = ("prediction_observations", "reference_observations")


class RowScores:
    """Means by metric, and the observations in outputs and references, from which CheXpert's follow."""

    def __init__(self, means: Mapping[str, Measure], labels: list[Bools]) -> None:
        self.means, self.labels = dict(means), labels

    @property
    def measures(self) -> dict[str, Measure]:
        return self.means | (chexpert_measures(*self.labels) if self.labels else {})

    def __or__(self, newer: "RowScores") -> "RowScores":
        return RowScores(self.means | newer.means, newer.labels or self.labels)


def score_predictions(
    path: Path, examples: Table, settings: AuditSettings, origin: Mapping[str, Any]
) -> tuple[RowScores, list[str]]:
    """The scores of the outputs for `examples`, in their order, and any reasons to doubt those outputs."""
    outputs = _in_order(load_predictions([path]), examples)
    scorer = Scorer(examples, settings)
    scores = scorer.score(outputs)
    constant = best_constant_scores(scorer.references, scorer.rouge_kinds) if scorer.rouge_kinds else {}
    means = {name: measure for name, measure in scores.measures.items() if not measure.pooled}
    labels = [] if scores.found is None else [scores.found, scorer.stated]
    return RowScores(means, labels), list(about_system(outputs, scores, scorer, constant, [origin]))


def as_frame(scores: RowScores, sample: Sample, fold: Fold) -> pd.DataFrame:
    rows = sample.rows(fold)
    frame = score_table(sample.cohort.take(rows), scores.measures)
    if sample.strata is not None:
        frame["case_mix_stratum"] = sample.strata[rows]
    if scores.labels:
        found, stated = scores.labels
        frame["true_positives"] = (found & stated).sum(axis=1)
        frame["false_positives"] = (found & ~stated).sum(axis=1)
        frame["false_negatives"] = (~found & stated).sum(axis=1)
        for column, labels in zip(_LABELS, scores.labels, strict=True):
            frame[column] = ["|".join(np.array(OBSERVATIONS)[row]) for row in labels]
    return frame


def read_scores(path: Path, examples: Table, metrics: list[str]) -> RowScores:
    table = _in_order(read_table(path), examples)
    means = {name: Measure.mean(table.numbers(name)) for name in metrics if name not in CHEXPERT_METRICS}
    labels = [
        np.array([[name in cell.split("|") for name in OBSERVATIONS] for cell in table.text(column)])
        for column in (_LABELS if len(means) < len(metrics) else ())
    ]
    return RowScores(means, labels)


def _in_order(table: Table, examples: Table) -> Table:
    place = {id_: row for row, id_ in enumerate(table.text("id"))}
    return table.take([place[id_] for id_ in examples.text("id")])
