"""What the statistics return. `dataclasses.asdict` of each is its JSON: plain numbers, None if undefined."""

import math
from dataclasses import dataclass
from typing import Literal

Interval = list[float]
Verdict = Literal["gap", "equivalent", "inconclusive"]
ComparisonVerdict = Literal["fairer", "levelled_down", "narrowed", "less_fair", "inconclusive"]


def number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def interval(low: float, high: float) -> Interval | None:
    return [float(low), float(high)] if math.isfinite(low) and math.isfinite(high) else None


@dataclass(frozen=True)
class Pair:
    """The score of `a` less that of `b`. The intervals of one metric's pairs hold all at once."""

    a: str
    b: str
    gap: float
    ci: Interval


@dataclass(frozen=True)
class SubsetGaps:
    """A second look at the gaps, on the `rows` that allow it. Its `p` is uncorrected."""

    rows: int
    scores: dict[str, float]
    mfd: float | None
    mfd_ci: Interval | None
    p: float | None
    pairs: list[Pair]


@dataclass(frozen=True)
class BlindSpot:
    """Rows that are not compared and plainly score `worse` or have `lost`, or rows with more `blanks`."""

    kind: Literal["worse", "lost", "blanks"]
    group: str | None  # None stands for the rows in no group.
    score: float | None  # For `lost`, its change. This and the next are None for blanks.
    ci: Interval | None


@dataclass(frozen=True)
class MetricAudit:
    """One metric over one attribute. With fewer than two groups to compare, its figures are None."""

    mfd: float | None
    mfd_ci: Interval | None
    chance_mfd: float | None
    wasserstein: float | None  # This and the next are None for a ratio.
    random_pairing: float | None
    worst_group: str | None
    best_group: str | None
    p: float | None
    p_holm: float | None
    verdict: Verdict
    within_margin: bool
    detectable_gap: float | None  # What the least precise pair would show 80% of the time, before Holm.
    patients_needed: int | None  # In all, to bring every interval to half the margin. None if it is there.
    resamples_needed: int | None  # Set only where the resamples are too few for `gap` to pass Holm.
    left_out: list[str]  # Groups that are too small, or have too little of this metric.
    blind_spots: list[BlindSpot]  # Any of these rules out `within_margin`.
    pairs: list[Pair]
    adjusted_mfd: float | None
    adjusted: SubsetGaps | None  # At one mix of strata, on their common support. None without strata.
    unshared: SubsetGaps | None  # Among rows in one group only. None without overlap.


@dataclass(frozen=True)
class GroupSize:
    n: int
    clusters: int
    too_small: bool


@dataclass(frozen=True)
class GroupAudit(GroupSize):
    scored: dict[str, int]  # The rows that have a score.
    scores: dict[str, float | None]
    score_cis: dict[str, Interval | None]  # Each holds alone. Judge a gap by its own interval.
    patients_needed: dict[str, int | None]  # In this group, for its share of an interval of half the margin.


@dataclass(frozen=True)
class AttributeAudit:
    unknown: int  # Rows in no group.
    overlap: int  # Rows in several groups.
    groups: dict[str, GroupAudit]
    metrics: dict[str, MetricAudit]


@dataclass(frozen=True)
class GapAudit:
    rows: int
    clusters: int
    overall: dict[str, float | None]
    attributes: dict[str, AttributeAudit]


@dataclass(frozen=True)
class Change:
    """Treated less baseline. The two lists give the same figure for each seed alone."""

    baseline: float | None
    treated: float | None
    change: float | None
    ci: Interval | None
    baseline_seeds: list[float | None]
    treated_seeds: list[float | None]


@dataclass(frozen=True)
class WorstGroupChange(Change):
    name: str | None  # The baseline's worst group.


@dataclass(frozen=True)
class MetricComparison:
    mfd: Change
    relative_change: float | None  # Of MFD, as a fraction. None unless the baseline's gap is beyond chance.
    worst_group: WorstGroupChange
    groups: dict[str, Change]  # Every group. The intervals hold all at once; those left out have none.
    left_out: list[str]
    blind_spots: list[BlindSpot]
    p: float | None  # Of the change in MFD.
    p_holm: float | None
    verdict: ComparisonVerdict
    adjusted_mfd: Change | None  # None without strata.


@dataclass(frozen=True)
class AttributeComparison:
    unknown: int
    overlap: int
    groups: dict[str, GroupSize]
    metrics: dict[str, MetricComparison]


@dataclass(frozen=True)
class SystemComparison:
    rows: int
    clusters: int
    overall: dict[str, Change]
    attributes: dict[str, AttributeComparison]


@dataclass(frozen=True)
class Rate:
    """A ratio in one group, with the counts behind it."""

    score: float | None
    ci: Interval | None
    numerator: float
    denominator: float


@dataclass(frozen=True)
class MacroScore:
    """The mean of those ratios that are defined in one group, and how many they are."""

    score: float | None
    ci: Interval | None
    defined: int
