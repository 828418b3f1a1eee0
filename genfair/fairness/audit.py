"""The audit of one system: every metric over every attribute, corrected as one table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from genfair.fairness.attribute import Attribute
from genfair.fairness.blind_spots import blind_spots, scored_rows
from genfair.fairness.bootstrap import Replicates, resample
from genfair.fairness.case_mix import common_support, number_strata, standardise
from genfair.fairness.distances import paired_distances
from genfair.fairness.gaps import estimate_gaps, patients_needed
from genfair.fairness.inputs import Groups, Inference, Ints, Measure
from genfair.fairness.multiplicity import holm
from genfair.fairness.results import AttributeAudit, GapAudit, GroupAudit, MetricAudit, SubsetGaps, number
from genfair.fairness.scores import score_intervals
from genfair.fairness.tally import Layout, Tally, number_clusters

ReplicatesByTally = Mapping[Tally, Replicates]


@dataclass(frozen=True)
class _Subset:
    tally: Tally
    kept: Ints
    rows: int


@dataclass(frozen=True)
class _GroupSums:
    """The sums behind one metric over one attribute."""

    tally: Tally
    kept: Ints
    adjusted: _Subset | None
    unshared: _Subset | None

    def to_resample(self) -> list[Tally]:
        subsets = [each.tally for each in (self.adjusted, self.unshared) if each and len(each.kept) >= 2]
        return [] if self.tally.measure.pooled else [self.tally, *subsets]


def audit_gaps(
    measures: Mapping[str, Measure],
    attributes: Mapping[str, Groups],
    clusters: ArrayLike,
    inference: Inference,
    strata: ArrayLike | None = None,
) -> GapAudit:
    """Measure and test the gaps between groups.

    `clusters` holds each row's patient id. `strata` holds each row's kind of case as a whole number,
    negative if unknown, and adds the gaps at an equal case mix.
    """
    codes = number_clusters(clusters, measures.values(), attributes.values())
    count = int(codes.max(initial=-1)) + 1
    stratum = None if strata is None else number_strata(strata, len(codes))
    layouts = {name: Attribute(groups, codes, inference.min_group) for name, groups in attributes.items()}
    all_sums = {
        name: dict(_group_sums(measures, groups, layouts[name], codes, stratum, inference.min_group))
        for name, groups in attributes.items()
    }
    tallies = [tally for each in all_sums.values() for one in each.values() for tally in one.to_resample()]
    resampled = resample(tallies, count, inference)
    table = {
        (name, metric): _audit_metric(sums, layouts[name], resampled, count, inference)
        for name, each in all_sums.items()
        for metric, sums in each.items()
    }
    corrected = holm({key: result.p for key, result in table.items()})
    for key, p_holm in corrected.items():
        table[key] = _judge(table[key], p_holm, len(corrected), measures[key[1]], inference)
    audits = {
        name: AttributeAudit(
            attribute.unknown,
            attribute.overlap,
            _audit_groups(attribute, all_sums[name], resampled, inference),
            {metric: table[name, metric] for metric in measures},
        )
        for name, attribute in layouts.items()
    }
    return GapAudit(len(codes), count, {name: each.overall for name, each in measures.items()}, audits)


def _group_sums(
    measures: Mapping[str, Measure],
    groups: Groups,
    attribute: Attribute,
    clusters: Ints,
    strata: Ints | None,
    min_group: int,
) -> Iterator[tuple[str, _GroupSums]]:
    alone = None
    if attribute.overlap:
        alone = Layout.of(groups.members & (attribute.memberships == 1)[:, None], clusters)
    for name, measure in measures.items():
        tally = Tally.of(measure, attribute.layout)
        kept = np.flatnonzero(tally.comparable(min_group))
        adjusted = unshared = None
        if strata is not None:
            support = common_support([tally], kept, strata)
            rows = len(np.unique(attribute.layout.entry_row[support]))
            adjusted = _Subset(standardise(tally, support, strata), kept if rows else kept[:0], rows)
        if alone is not None:
            own = Tally.of(measure, alone)
            large = own.comparable(min_group)
            rows = int(np.count_nonzero(large[alone.entry_group] & measure.scored[alone.entry_row]))
            unshared = _Subset(own, np.flatnonzero(large), rows)
        yield name, _GroupSums(tally, kept, adjusted, unshared)


def _audit_metric(
    sums: _GroupSums, attribute: Attribute, resampled: ReplicatesByTally, clusters: int, inference: Inference
) -> MetricAudit:
    """Everything that does not depend on the rest of the table."""
    tally, kept, scale = sums.tally, sums.kept, sums.tally.measure.scale
    names, merit = attribute.named(kept), scale.sign * tally.scores[kept]
    gaps = estimate_gaps(tally, kept, resampled.get(tally), inference)
    by_rank, at_random = _distances(tally, kept)
    growth = gaps.growth_needed(scale.margin, inference.alpha) if gaps else 0.0
    adjusted = _audit_subset(sums.adjusted, attribute, resampled, inference)
    hidden = blind_spots(tally, kept, attribute, inference.alpha)
    covers_everyone = attribute.all_compared(kept) and not hidden
    return MetricAudit(
        mfd=gaps.mfd if gaps else None,
        mfd_ci=gaps.mfd_ci if gaps else None,
        chance_mfd=gaps.chance_mfd if gaps else None,
        wasserstein=by_rank,
        random_pairing=at_random,
        worst_group=names[attribute.lowest(merit, kept)] if gaps else None,
        best_group=names[attribute.lowest(-merit, kept)] if gaps else None,
        p=gaps.p if gaps else None,
        p_holm=None,
        verdict="inconclusive",
        within_margin=gaps is not None and gaps.within(scale.margin, inference.alpha) and covers_everyone,
        detectable_gap=gaps.detectable_gap if gaps else None,
        patients_needed=math.ceil(clusters * growth) if growth > 1 else None,
        resamples_needed=None,
        left_out=attribute.left_out(kept),
        blind_spots=hidden,
        pairs=gaps.pairs(names) if gaps else [],
        adjusted_mfd=adjusted.mfd if adjusted else None,
        adjusted=adjusted,
        unshared=_audit_subset(sums.unshared, attribute, resampled, inference),
    )


def _judge(
    result: MetricAudit, p_holm: float, tests: int, measure: Measure, inference: Inference
) -> MetricAudit:
    if p_holm < inference.alpha:
        return replace(result, p_holm=p_holm, verdict="gap")
    needed = inference.resamples_for(tests)
    return replace(
        result,
        p_holm=p_holm,
        verdict="equivalent" if result.within_margin else "inconclusive",
        resamples_needed=needed if inference.resamples < needed and not measure.pooled else None,
    )


def _distances(tally: Tally, kept: Ints) -> tuple[float | None, float | None]:
    measure, layout = tally.measure, tally.layout
    if not measure.is_mean or len(kept) < 2:
        return None, None
    scored = measure.scored[layout.entry_row]
    values, group = measure.numerator[layout.entry_row[scored]], layout.entry_group[scored]
    return paired_distances([values[group == index] for index in kept])


def _audit_subset(
    subset: _Subset | None, attribute: Attribute, resampled: ReplicatesByTally, inference: Inference
) -> SubsetGaps | None:
    if subset is None:
        return None
    names = attribute.named(subset.kept)
    scores = dict(zip(names, subset.tally.scores[subset.kept].tolist(), strict=True))
    gaps = estimate_gaps(subset.tally, subset.kept, resampled.get(subset.tally), inference)
    if gaps is None:
        return SubsetGaps(subset.rows, scores, mfd=None, mfd_ci=None, p=None, pairs=[])
    return SubsetGaps(subset.rows, scores, gaps.mfd, gaps.mfd_ci, gaps.p, gaps.pairs(names))


def _audit_groups(
    attribute: Attribute,
    sums_by_metric: Mapping[str, _GroupSums],
    resampled: ReplicatesByTally,
    inference: Inference,
) -> dict[str, GroupAudit]:
    tallies = {metric: sums.tally for metric, sums in sums_by_metric.items()}
    scored = {metric: scored_rows(tally) for metric, tally in tallies.items()}
    needed = {metric: patients_needed(tally, inference) for metric, tally in tallies.items()}
    cis = {
        metric: score_intervals(each, resampled.get(each), inference.alpha)
        for metric, each in tallies.items()
    }
    return {
        name: GroupAudit(
            size.n,
            size.clusters,
            size.too_small,
            scored={metric: int(counts[index]) for metric, counts in scored.items()},
            scores={metric: number(tally.scores[index]) for metric, tally in tallies.items()},
            score_cis={metric: cis[metric][index] for metric in tallies},
            patients_needed={metric: needed[metric][index] for metric in tallies},
        )
        for index, (name, size) in enumerate(attribute.sizes.items())
    }
