"""The comparison of two systems, each with one or more seeds: did the gap narrow, and who paid?"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from genfair.errors import InputError
from genfair.fairness.attribute import Attribute
from genfair.fairness.case_mix import number_strata
from genfair.fairness.change import MfdChange, Sides
from genfair.fairness.gaps import mfd
from genfair.fairness.inputs import Floats, Groups, Inference, Ints, Measure, Scale, everyone_of
from genfair.fairness.multiplicity import holm
from genfair.fairness.paired import PairedSides
from genfair.fairness.rare import reach_with_missed
from genfair.fairness.results import (
    AttributeComparison,
    Change,
    ComparisonVerdict,
    Interval,
    MetricComparison,
    SystemComparison,
    WorstGroupChange,
    interval,
    number,
)
from genfair.fairness.tally import Tally, number_clusters
from genfair.fairness.unpaired import UnpairedAttribute, UnpairedSides

AnyAttribute = TypeVar("AnyAttribute", bound=Attribute)


def compare_systems(
    baseline: Sequence[Mapping[str, Measure]],
    treated: Sequence[Mapping[str, Measure]],
    attributes: Mapping[str, Groups],
    clusters: ArrayLike,
    inference: Inference,
    strata: ArrayLike | None = None,
) -> SystemComparison:
    """Compare two systems on the same rows. Each side has one mapping of measures for each seed."""
    comparison = compare_uncorrected(baseline, treated, attributes, clusters, inference, strata)
    return correct_together({"": comparison}, inference.alpha)[""]


def compare_unpaired(
    baseline: Sequence[Mapping[str, Measure]],
    treated: Sequence[Mapping[str, Measure]],
    attributes: Mapping[str, Groups],
    clusters: ArrayLike,
    inference: Inference,
    strata: ArrayLike | None = None,
) -> SystemComparison:
    """Compare two samples of different rows. Each side has one mapping of measures for each seed.

    `attributes`, `clusters` and `strata` hold the baseline's rows, and then the treated side's. A cluster may
    have rows on both sides.
    """
    metrics = _metrics_of(baseline, treated)
    stacked = {
        metric: [
            Measure.combine([side[run % len(side)][metric] for side in (baseline, treated)], np.concatenate)
            for run in range(max(len(baseline), len(treated)))
        ]
        for metric in metrics
    }
    codes = number_clusters(clusters, chain(*stacked.values()), attributes.values())
    is_treated = np.arange(len(codes)) >= len(baseline[0][metrics[0]].numerator)

    def attribute_of(groups: Groups) -> UnpairedAttribute:
        return UnpairedAttribute(groups, codes, inference.min_group, is_treated)

    def sides(metric: str, attribute: UnpairedAttribute) -> Sides:
        tallies = [Tally.of(measure, attribute.by_side.layout) for measure in stacked[metric]]
        return UnpairedSides(tallies, (len(baseline), len(treated)), attribute)

    comparison = _compare(metrics, attributes, codes, inference, strata, attribute_of, sides)
    return correct_together({"": comparison}, inference.alpha)[""]


def correct_together(
    comparisons: Mapping[str, SystemComparison], alpha: float, primary: tuple[str, str, str] | None = None
) -> dict[str, SystemComparison]:
    """Holm's correction over every attribute and metric of these uncorrected comparisons.

    `primary` is a comparison's name, an attribute and a metric. Named beforehand, that test stands alone.
    """
    p_values = {
        (system, name, metric): result.p
        for system, comparison in comparisons.items()
        for name, attribute in comparison.attributes.items()
        for metric, result in attribute.metrics.items()
    }
    alone = {primary: p_values.pop(primary)} if primary in p_values else {}
    corrected = copy.deepcopy(dict(comparisons))
    for (system, name, metric), p_holm in (holm(p_values) | holm(alone)).items():
        results = corrected[system].attributes[name].metrics
        verdict = results[metric].verdict if p_holm < alpha else "inconclusive"
        results[metric] = replace(results[metric], p_holm=p_holm, verdict=verdict)
    return corrected


def compare_uncorrected(
    baseline: Sequence[Mapping[str, Measure]],
    treated: Sequence[Mapping[str, Measure]],
    attributes: Mapping[str, Groups],
    clusters: ArrayLike,
    inference: Inference,
    strata: ArrayLike | None = None,
) -> SystemComparison:
    """As `compare_systems`, with each verdict as it would stand alone."""
    runs, metrics = [*baseline, *treated], _metrics_of(baseline, treated)
    codes = number_clusters(clusters, (each for run in runs for each in run.values()), attributes.values())
    measures = {metric: on_common_rows([run[metric] for run in runs]) for metric in metrics}

    def attribute_of(groups: Groups) -> Attribute:
        return Attribute(groups, codes, inference.min_group)

    def sides(metric: str, attribute: Attribute) -> Sides:
        tallies = [Tally.of(measure, attribute.layout) for measure in measures[metric]]
        return PairedSides(tallies[: len(baseline)], tallies[len(baseline) :], attribute)

    return _compare(metrics, attributes, codes, inference, strata, attribute_of, sides)


def on_common_rows(measures: list[Measure]) -> list[Measure]:
    """Leave out of every run the rows that any run lacks, or a system could gain by skipping hard ones."""
    common = np.all([measure.scored for measure in measures], axis=0)
    return [measure.only(common) for measure in measures]


def _metrics_of(
    baseline: Sequence[Mapping[str, Measure]], treated: Sequence[Mapping[str, Measure]]
) -> list[str]:
    if not baseline or not treated:
        raise InputError("A comparison needs at least one run on each side.")
    if any(run.keys() != baseline[0].keys() for run in (*baseline, *treated)):
        raise InputError("Every run in a comparison needs the same metrics.")
    return list(baseline[0])


def _compare(
    metrics: list[str],
    attributes: Mapping[str, Groups],
    clusters: Ints,
    inference: Inference,
    strata: ArrayLike | None,
    attribute_of: Callable[[Groups], AnyAttribute],
    sides: Callable[[str, AnyAttribute], Sides],
) -> SystemComparison:
    """What paired and unpaired comparisons share. They differ in `attribute_of` and `sides`."""
    stratum = None if strata is None else number_strata(strata, len(clusters))
    everyone, overall, comparisons = attribute_of(everyone_of(len(clusters))), {}, {}
    for metric in metrics:
        whole = sides(metric, everyone)
        overall[metric] = _group_changes(whole, whole.comparable(1), inference.alpha)[0]
    for name, groups in attributes.items():
        each = attribute_of(groups)
        results = {
            metric: _compare_metric(sides(metric, each), each, stratum, inference) for metric in metrics
        }
        comparisons[name] = AttributeComparison(each.unknown, each.overlap, each.sizes, results)
    return SystemComparison(len(clusters), int(everyone.layout.clusters[0]), overall, comparisons)


def _change(sides: Sides, figure: Callable[[Floats], float], ci: Interval | None) -> Change:
    """A figure of the groups' scores, taken after averaging the scores over seeds."""
    before, after = (figure(side.mean(axis=0)) for side in sides.scores)
    before_seeds, after_seeds = ([number(figure(seed)) for seed in side] for side in sides.scores)
    return Change(number(before), number(after), number(after - before), ci, before_seeds, after_seeds)


def _group_changes(sides: Sides, kept: Ints, alpha: float) -> list[Change]:
    bounds = np.full((2, sides.scores[0].shape[1]), np.nan)
    if len(kept):
        bounds[:, kept] = sides.compared(kept).changes().bounds(alpha, looks=len(kept))
    return [_change(sides, itemgetter(index), interval(*ends)) for index, ends in enumerate(bounds.T)]


def _mfd_change(sides: Sides, kept: Ints, alpha: float) -> tuple[Change, MfdChange | None]:
    estimate = MfdChange.of(sides.compared(kept), alpha) if len(kept) >= 2 else None
    ci = interval(*estimate.bounds(alpha)) if estimate else None
    return _change(sides, lambda scores: mfd(scores[kept]), ci), estimate


def _adjusted_change(sides: Sides, kept: Ints, strata: Ints, alpha: float) -> Change:
    weighted = sides.at_equal_mix(kept, strata)
    return _mfd_change(weighted or sides, kept if weighted else kept[:0], alpha)[0]


def _compare_metric(
    sides: Sides, attribute: Attribute, strata: Ints | None, inference: Inference
) -> MetricComparison:
    """The comparison as it would stand alone, before Holm's correction."""
    kept, scale = sides.comparable(inference.min_group), sides.scale
    groups = _group_changes(sides, kept, inference.alpha)
    change, estimate = _mfd_change(sides, kept, inference.alpha)
    worst = WorstGroupChange(**vars(change), name=None)  # As empty as the MFD, unless there is an estimate.
    relative = None
    if estimate:
        index = kept[attribute.lowest(scale.sign * np.array([groups[each].baseline for each in kept]), kept)]
        worst = WorstGroupChange(**vars(groups[index]), name=attribute.names[index])
        if estimate.baseline_has_gap and change.baseline and change.change is not None:
            relative = change.change / change.baseline
    hidden = sides.blind_spots(kept, inference.alpha)
    covers_everyone = attribute.all_compared(kept) and not hidden
    is_harmless = covers_everyone and _none_lost(sides, kept, groups, inference.alpha)
    return MetricComparison(
        mfd=change,
        relative_change=relative,
        worst_group=worst,
        groups=dict(zip(attribute.names, groups, strict=True)),
        left_out=attribute.left_out(kept),
        blind_spots=hidden,
        p=estimate.p() if estimate else None,
        p_holm=None,
        verdict=_verdict(change, worst, groups, is_harmless, scale),
        adjusted_mfd=None if strata is None else _adjusted_change(sides, kept, strata, inference.alpha),
    )


def _none_lost(sides: Sides, kept: Ints, groups: list[Change], alpha: float) -> bool:
    """Whether no group lost more than the margin, even if its sample missed some of the new failures."""
    if len(kept) < 2:
        return False
    scale, (low, high) = sides.scale, np.transpose([groups[index].ci for index in kept])
    least_gain = scale.sign * (low + high) / 2 - reach_with_missed((high - low) / 2, sides.steps(kept), alpha)
    return bool(least_gain.min() > -scale.margin)


def _verdict(
    change: Change, worst: Change, groups: list[Change], is_harmless: bool, scale: Scale
) -> ComparisonVerdict:
    if change.ci is None or worst.ci is None or change.ci[0] <= 0 <= change.ci[1]:
        return "inconclusive"
    if change.ci[0] > 0:
        return "less_fair"
    gains = [np.multiply(group.ci, scale.sign) for group in groups if group.ci]
    worst_gained = np.multiply(worst.ci, scale.sign).min() > 0
    if worst_gained and is_harmless:
        return "fairer"
    return "levelled_down" if any(gain.max() < 0 for gain in gains) else "narrowed"
