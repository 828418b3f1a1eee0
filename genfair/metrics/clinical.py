"""CheXpert precision, recall and F1: how far the observations in an output are those of its reference."""

from collections.abc import Sequence
from functools import partial

from genfair.fairness import Measure
from genfair.fairness.inputs import Bools, Floats
from genfair.metrics.chexpert import IS_FINDING
from genfair.metrics.chexpert.labels import example_f1
from genfair.metrics.metric import Metric, Statistics, Texts
from genfair.metrics.tools import Tools

FAMILY = "CheXpert"
_COUNTS = ("true_positives", "false_positives", "false_negatives")
_FINDING_COUNTS = tuple(f"findings_{name}" for name in _COUNTS)


def count_outcomes(found: Bools, stated: Bools) -> dict[str, Floats]:
    outcomes = (found & stated, found & ~stated, ~found & stated)
    return {name: outcome.sum(axis=1) for name, outcome in zip(_COUNTS, outcomes, strict=True)}


def total_findings(found: Bools, stated: Bools) -> dict[str, int]:
    """The findings that the references have `stated`, and those that are `missed` and `invented`."""
    cells = {"stated": stated, "missed": stated & ~found, "invented": found & ~stated}
    return {name: int(each[:, IS_FINDING].sum()) for name, each in cells.items()}


def _count(texts: Texts, names: Sequence[str]) -> Statistics:
    found, stated = texts.tools.observations(texts.predictions), texts.tools.observations(texts.references)
    return count_outcomes(found, stated) | {"chexpert_example_f1": example_f1(found, stated)}


def _count_findings(texts: Texts, names: Sequence[str]) -> Statistics:
    sides = (texts.predictions, texts.references)
    found, stated = (texts.tools.observations(side)[:, IS_FINDING] for side in sides)
    counts = dict(zip(_FINDING_COUNTS, count_outcomes(found, stated).values(), strict=True))
    return counts | {"findings_example_f1": example_f1(found, stated)}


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
    _metric(
        "chexpert_findings_f1",
        "CheXpert findings F1",
        description="Agreement on the 13 chest observations other than No Finding, pooled in each group.",
        statistics=_count_findings,
        columns=_FINDING_COUNTS,
        aggregate=_f1,
        example_column="findings_example_f1",
    ),
)
