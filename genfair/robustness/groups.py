"""Each test by group, and the audit's own test of whether groups differ in it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from genfair.auditing.case_mix import strata_of
from genfair.auditing.cohort import Cohort, inference_of
from genfair.fairness import Measure, audit_gaps
from genfair.metrics.tools import Tools
from genfair.robustness.judging import Judged, outcome

_GAP = ("mfd", "mfd_ci", "p", "p_holm", "verdict", "pairs", "left_out", "adjusted_mfd", "adjusted")


def by_group(tests: Sequence[Judged], cohort: Cohort, tools: Tools) -> list[dict[str, Any]]:
    """For each test, its `attributes`."""
    gaps = _gaps(tests, cohort, tools) if cohort.groupings else {}
    return [
        {
            name: _groups(test, cohort, name, tools.settings.min_group)
            | {"gap": gaps.get((name, str(place)))}
            for name in cohort.groupings
        }
        for place, test in enumerate(tests)
    ]


def _patients_alike(test: Judged, cohort: Cohort) -> Measure:
    """Each patient weighs the same, as in the groups' own figures."""
    values = Measure.mean(test.paired.by_case(len(cohort.table)))
    counts = np.bincount(test.paired.design.case, minlength=len(cohort.table))
    counts = counts.clip(max=1) if test.entry["measure"].endswith("per_case") else counts
    weights = counts / np.maximum(np.bincount(cohort.clusters, counts), 1)[cohort.clusters]
    return replace(values, numerator=values.numerator * weights, denominator=weights)


def _groups(test: Judged, cohort: Cohort, name: str, min_group: int) -> dict[str, Any]:
    grouping, cases = cohort.groupings[name], test.paired.design.case
    groups = {}
    for label, members in zip(grouping.names, grouping.members.T, strict=True):
        if asked := int((members & test.scope).sum()):
            found = outcome(test.paired.take(members[cases]), test.pairing.plan.claim)
            groups[label] = found | {"cases_asked": asked, "too_small": found["patients"] < min_group}
    return {"unknown": len(np.unique(cases[~grouping.members[cases].any(axis=1)])), "groups": groups}


def _gaps(tests: Sequence[Judged], cohort: Cohort, tools: Tools) -> dict[tuple[str, str], Any]:
    # Mutual information is no mean over cases, and patients who swap inputs are not independent.
    measures = {
        str(place): _patients_alike(test, cohort)
        for place, test in enumerate(tests)
        if test.pairs
        and test.entry["measure"] != "mutual_information"
        and test.entry["units"] == test.entry["patients"]
    }
    if not measures:
        return {}
    inference = inference_of(tools.settings)
    enough = inference.resamples_for(len(measures) * len(cohort.groupings))
    inference = replace(inference, resamples=max(inference.resamples, enough))
    strata = strata_of(cohort.table, tools)
    audit = audit_gaps(measures, cohort.attributes, cohort.clusters, inference, strata)
    return {
        (name, place): {key: value for key, value in asdict(result).items() if key in _GAP}
        for name, attribute in audit.attributes.items()
        for place, result in attribute.metrics.items()
    }
