"""The comparison of two systems, each with one or more seeds: did the gap narrow, and who paid?"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from genfair.errors import InputError
from genfair.fairness.attribute import Attribute
from genfair.fairness.blind_spots import blind_spots_of_change
from genfair.fairness.case_mix import common_support, number_strata, standardise
from genfair.fairness.gaps import mfd
from genfair.fairness.inputs import Floats, Groups, Inference, Ints, Measure, Scale
from genfair.fairness.multiplicity import holm
from genfair.fairness.paired import MfdChange, PairedScores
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
from genfair.fairness.tally import Layout, Tally, number_clusters

Sides = list[list[Tally]]  # The baseline's tallies, a seed each, then the treated system's.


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
    runs = [*baseline, *treated]
    if not baseline or not treated:
        raise InputError("A comparison needs at least one run on each side.")
    if any(run.keys() != runs[0].keys() for run in runs):
        raise InputError("Every run in a comparison needs the same metrics.")
    codes = number_clusters(clusters, (each for run in runs for each in run.values()), attributes.values())
    stratum = None if strata is None else number_strata(strata, len(codes))
    laid = {name: Attribute(groups, codes, inference.min_group) for name, groups in attributes.items()}
    everyone = Layout.of(np.full((len(codes), 1), True), codes)
    overall, table = {}, {}
    for metric in runs[0]:
        measures = _on_common_rows([run[metric] for run in runs])
        sides = measures[: len(baseline)], measures[len(baseline) :]
        whole = [[Tally.of(measure, everyone) for measure in side] for side in sides]
        overall[metric] = _group_changes(whole, _comparable(whole, 1), inference.alpha)[0]
        for name, attribute in laid.items():
            tallies = [[Tally.of(measure, attribute.layout) for measure in side] for side in sides]
            table[name, metric] = _compare_metric(tallies, attribute, stratum, inference)
    comparisons = {
        name: AttributeComparison(
            each.unknown, each.overlap, each.sizes, {metric: table[name, metric] for metric in overall}
        )
        for name, each in laid.items()
    }
    return SystemComparison(len(codes), int(everyone.clusters[0]), overall, comparisons)


def _on_common_rows(measures: list[Measure]) -> list[Measure]:
    """Leave out of every run the rows that any run lacks, or a system could gain by skipping hard ones."""
    common = np.all([measure.scored for measure in measures], axis=0)
    if common.all():
        return measures
    return [
        replace(each, numerator=each.numerator * common, denominator=each.denominator * common)
        for each in measures
    ]


def _comparable(sides: Sides, min_group: int) -> Ints:
    return np.flatnonzero(np.all([tally.comparable(min_group) for side in sides for tally in side], axis=0))


def _change(sides: Sides, figure: Callable[[Floats], float], ci: Interval | None) -> Change:
    """A figure of the groups' scores, taken after averaging the scores over seeds."""
    scores = [np.array([tally.scores for tally in side]) for side in sides]
    before, after = (figure(side.mean(axis=0)) for side in scores)
    before_seeds, after_seeds = ([number(figure(seed)) for seed in side] for side in scores)
    return Change(number(before), number(after), number(after - before), ci, before_seeds, after_seeds)


def _group_changes(sides: Sides, kept: Ints, alpha: float) -> list[Change]:
    bounds = np.full((2, sides[0][0].layout.groups), np.nan)
    if len(kept):
        bounds[:, kept] = PairedScores(sides[0], sides[1], kept).changes().bounds(alpha, looks=len(kept))
    return [_change(sides, itemgetter(index), interval(*ends)) for index, ends in enumerate(bounds.T)]


def _mfd_change(sides: Sides, kept: Ints, alpha: float) -> tuple[Change, MfdChange | None]:
    estimate = MfdChange.of(PairedScores(sides[0], sides[1], kept), alpha) if len(kept) >= 2 else None
    ci = interval(*estimate.bounds(alpha)) if estimate else None
    return _change(sides, lambda scores: mfd(scores[kept]), ci), estimate


def _adjusted_change(sides: Sides, kept: Ints, strata: Ints, alpha: float) -> Change:
    support = common_support([*sides[0], *sides[1]], kept, strata)
    weighted = [[standardise(tally, support, strata) for tally in side] for side in sides]
    return _mfd_change(weighted, kept if len(support) else kept[:0], alpha)[0]


def _compare_metric(
    sides: Sides, attribute: Attribute, strata: Ints | None, inference: Inference
) -> MetricComparison:
    """The comparison as it would stand alone, before Holm's correction."""
    kept, scale = _comparable(sides, inference.min_group), sides[0][0].measure.scale
    groups = _group_changes(sides, kept, inference.alpha)
    change, estimate = _mfd_change(sides, kept, inference.alpha)
    worst = WorstGroupChange(**vars(change), name=None)  # As empty as the MFD, unless there is an estimate.
    relative = None
    if estimate:
        index = kept[attribute.lowest(scale.sign * np.array([groups[each].baseline for each in kept]), kept)]
        worst = WorstGroupChange(**vars(groups[index]), name=attribute.names[index])
        if estimate.baseline_has_gap and change.baseline and change.change is not None:
            relative = change.change / change.baseline
    hidden = blind_spots_of_change(sides[0], sides[1], kept, attribute, inference.alpha)
    covers_everyone = attribute.all_compared(kept) and not hidden
    is_harmless = covers_everyone and _none_lost(sides[1], kept, groups, inference.alpha)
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


def _none_lost(treated: list[Tally], kept: Ints, groups: list[Change], alpha: float) -> bool:
    """Whether no group lost more than the margin, even if its sample missed some of the new failures."""
    if len(kept) < 2:
        return False
    scale, (low, high) = treated[0].measure.scale, np.transpose([groups[index].ci for index in kept])
    step = np.mean([tally.steps(kept)[int(scale.lower_is_better)] for tally in treated], axis=0)
    least_gain = scale.sign * (low + high) / 2 - reach_with_missed((high - low) / 2, step, alpha)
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
