"""Scores and groups to MFD, intervals and verdicts. Arrays in, results out. See docs/statistics.md."""

from genfair.fairness.audit import audit_gaps
from genfair.fairness.compare import compare_systems, compare_uncorrected, correct_together
from genfair.fairness.inputs import Groups, Inference, Measure
from genfair.fairness.results import (
    AttributeAudit,
    AttributeComparison,
    Change,
    ComparisonVerdict,
    GapAudit,
    GroupAudit,
    GroupSize,
    MacroScore,
    MetricAudit,
    MetricComparison,
    Pair,
    Rate,
    SubsetGaps,
    SystemComparison,
    Verdict,
    WorstGroupChange,
)
from genfair.fairness.scores import group_rates, macro_scores

__all__ = [
    "AttributeAudit",
    "AttributeComparison",
    "Change",
    "ComparisonVerdict",
    "GapAudit",
    "GroupAudit",
    "GroupSize",
    "Groups",
    "Inference",
    "MacroScore",
    "Measure",
    "MetricAudit",
    "MetricComparison",
    "Pair",
    "Rate",
    "SubsetGaps",
    "SystemComparison",
    "Verdict",
    "WorstGroupChange",
    "audit_gaps",
    "compare_systems",
    "compare_uncorrected",
    "correct_together",
    "group_rates",
    "macro_scores",
]
