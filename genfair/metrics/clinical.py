"""CheXpert precision, recall and F1: how far the observations in an output are those of its reference."""

from collections.abc import Sequence
from functools import partial

from genfair.fairness import Measure
from genfair.fairness.inputs import Bools, Floats
from genfair.metrics.chexpert.labels import example_f1
from genfair.metrics.metric import Metric, Statistics, Texts
from genfair.metrics.tools import Tools

FAMILY = "CheXpert"
_COUNTS = ("true_positives", "false_positives", "false_negatives")


def count_outcomes(found: Bools, stated: Bools) -> dict[str, Floats]:
    outcomes = (found & stated, found & ~stated, ~found & stated)
    return {name: outcome.sum(axis=1) for name, outcome in zip(_COUNTS, outcomes, strict=True)}


def _count(texts: Texts, names: Sequence[str]) -> Statistics:
    found, stated = texts.tools.observations(texts.predictions), texts.tools.observations(texts.references)
    return count_outcomes(found, stated) | {"chexpert_example_f1": example_f1(found, stated)}


def _f1(tp: Floats, fp: Floats, fn: Floats) -> Measure:
    return Measure.ratio(2 * tp, 2 * tp + fp + fn)


_metric = partial(
    Metric,
    description="Agreement on 14 chest observations, from counts pooled in each group.",
    statistics=_count,
    columns=_COUNTS,
    family=FAMILY,
    identity=Tools.describe_labeler,
)
METRICS = (
    _metric("chexpert_f1", "CheXpert F1", aggregate=_f1, example_column="chexpert_example_f1"),
    _metric("chexpert_recall", "CheXpert recall", aggregate=lambda tp, fp, fn: Measure.ratio(tp, tp + fn)),
    _metric(
        "chexpert_precision", "CheXpert precision", aggregate=lambda tp, fp, fn: Measure.ratio(tp, tp + fp)
    ),
)
