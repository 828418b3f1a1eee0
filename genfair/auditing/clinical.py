"""Clinical errors by group: each observation missed and invented, and F1 as papers report it."""

from dataclasses import asdict
from typing import Any

from genfair.auditing.cohort import Cohort
from genfair.fairness import Groups, Inference, Measure, group_rates, macro_scores
from genfair.fairness.inputs import Bools, everyone_of
from genfair.metrics.chexpert import FIVE, IS_FINDING, OBSERVATIONS

_ERRORS = ("missed", "invented")
_SETS = {"14": list(range(len(OBSERVATIONS))), "5": [OBSERVATIONS.index(name) for name in FIVE]}


def clinical_errors(found: Bools, stated: Bools, cohort: Cohort, inference: Inference) -> dict[str, Any]:
    """`missed` is a share of the references that state an observation, and `invented` of the others."""
    hits, counted = 2 * (found & stated), found.astype(int) + stated
    f1 = [Measure.ratio(hits[:, column], counted[:, column]) for column in _SETS["14"]]
    ratios = {
        f"micro_{size}": Measure.ratio(hits[:, columns].sum(axis=1), counted[:, columns].sum(axis=1))
        for size, columns in _SETS.items()
    }
    for error, (wrong, chances) in {"missed": (~found, stated), "invented": (found, ~stated)}.items():
        errors = wrong & chances
        for column, name in enumerate(OBSERVATIONS):
            ratios[f"{error} {name}"] = Measure.ratio(errors[:, column], chances[:, column])
        # No Finding is common and easy, so it can hide how real findings fare.
        ratios[f"{error} any"] = Measure.ratio(
            *(each[:, IS_FINDING].sum(axis=1) for each in (errors, chances))
        )

    def by_group(groups: Groups) -> dict[str, Any]:
        rates = group_rates(ratios, groups, cohort.clusters, inference)
        macro = {
            size: macro_scores([f1[column] for column in columns], groups, cohort.clusters, inference)
            for size, columns in _SETS.items()
        }
        entries: dict[str, Any] = {label: {"f1": {}} for label in groups.names}
        for label, entry in entries.items():
            for size in _SETS:
                micro = rates[f"micro_{size}"][label]
                entry["f1"][f"micro_{size}"] = {"score": micro.score, "ci": micro.ci}
                entry["f1"][f"macro_{size}"] = asdict(macro[size][label])
            entry["any_finding"] = {error: asdict(rates[f"{error} any"][label]) for error in _ERRORS}
            entry["observations"] = {
                name: {error: asdict(rates[f"{error} {name}"][label]) for error in _ERRORS}
                for name in OBSERVATIONS
            }
        return entries

    return {
        "overall": by_group(everyone_of(len(found)))["all"],
        "attributes": {name: by_group(groups) for name, groups in cohort.groupings.items()},
    }
