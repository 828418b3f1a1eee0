"""The gates that CI reads: `--fail-on` and `--floor`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from operator import itemgetter
from typing import Any

from genfair.auditing.cohort import Cohort, inference_of
from genfair.auditing.discovery import discover
from genfair.auditing.finish_reasons import withhold_verdicts
from genfair.auditing.scoring import TableScorer
from genfair.auditing.views.audit.verdicts import blind_spot
from genfair.config.audit import AuditSettings
from genfair.data.finish_reasons import unanswered_rows
from genfair.data.tables import Table
from genfair.fairness import Measure, audit_gaps
from genfair.fairness.inputs import Bools
from genfair.metrics.labels import metric_name
from genfair.metrics.tools import Tools


def failed_gates(
    attributes: Mapping[str, Any],
    measures: Mapping[str, Measure],
    settings: AuditSettings,
    unanswered: Bools,
) -> list[dict[str, str]]:
    """Every failure in the `attributes` of an audit. `unanswered` marks the rows that got no answer."""
    return [
        {
            "gate": gate,
            "attribute": name,
            "metric": metric,
            "message": f"{metric_name(metric)} by {name}: {cause}.",
        }
        for name, attribute in attributes.items()
        for metric in attribute["metrics"]
        for gate, cause in _failures(attribute, metric, measures[metric], settings, unanswered)
    ]


def failed_by_subgroups(
    discovered: Sequence[Mapping[str, Any]], settings: AuditSettings
) -> list[dict[str, str]]:
    """A confirmed subgroup is a gap. It also fails `not-equivalent`, unless it lies within the margin."""
    return [
        {
            "gate": gate,
            "attribute": "discovered subgroups",
            "metric": each["metric"],
            "message": f"{metric_name(each['metric'])}: the subgroup '{each['rule']}' is served worse.",
        }
        for each in discovered
        for gate in settings.fail_on
        if each["verdict"] == "gap" and (gate == "gap" or not each["within_margin"])
    ]


def failed_gates_of(
    measures: Mapping[str, Measure], cohort: Cohort, settings: AuditSettings, outputs: Table
) -> list[dict[str, str]]:
    """The failures of one system that has no audit of its own. Without gates, nothing is computed."""
    if not (settings.fail_on or settings.floor):
        return []
    gaps = audit_gaps(measures, cohort.groupings, cohort.clusters, inference_of(settings))
    attributes, unanswered = asdict(gaps)["attributes"], unanswered_rows(outputs)
    if unanswered.any():
        withhold_verdicts(attributes)
    return failed_gates(attributes, measures, settings, unanswered)


def failed_only_in_full(
    cohort: Cohort, tables: Sequence[Table], tools: Tools, known: Sequence[Mapping[str, str]]
) -> list[dict[str, str]]:
    """The failures that `--shareable` would hide by leaving rows out. They name no figure or group."""
    settings = tools.settings
    if not (settings.fail_on or settings.floor):
        return []
    key, found = itemgetter("gate", "attribute", "metric"), dict[object, dict[str, str]]()
    scorer = TableScorer(tables[0], settings, tools)
    for table in tables:
        measures = scorer.score(table)
        subgroups = discover(cohort, measures, tools, None, shareable=False)["discovered"]
        failures = failed_gates_of(measures, cohort, settings, table)
        found |= {key(each): each for each in (*failures, *failed_by_subgroups(subgroups, settings))}
    cause = "fails on the full data. Run it without --shareable to see why."
    return [
        each | {"message": f"{metric_name(each['metric'])} by {each['attribute']}: '{each['gate']}' {cause}"}
        for name, each in found.items()
        if name not in map(key, known)
    ]


def _failures(
    attribute: Mapping[str, Any],
    metric: str,
    measure: Measure,
    settings: AuditSettings,
    unanswered: Bools,
) -> Iterator[tuple[str, str]]:
    result, scale = attribute["metrics"][metric], measure.scale
    if "gap" in settings.fail_on and result["verdict"] == "gap":
        yield "gap", f"there is a gap (MFD {result['mfd']:.3f})"
    if "not-equivalent" in settings.fail_on and not result["within_margin"]:
        unshown = f"the gaps are not shown to lie within {scale.margin:g}"
        yield "not-equivalent", "; ".join(map(blind_spot, result["blind_spots"])) or unshown
    if metric in settings.floor:
        floor = settings.floor[metric]
        scores = {
            label: group["scores"][metric]
            for label, group in attribute["groups"].items()
            if not group["too_small"]
        }
        # A floor that cannot be checked must not pass.
        if not scores or None in scores.values():
            yield "floor", f"too little data to check the floor of {floor:g}"
            return
        if not _score_worst(measure, unanswered):
            yield "floor", f"rows with no answer may flatter it, so the floor of {floor:g} cannot be checked"
            return
        for spot in result["blind_spots"]:
            if spot["ci"] and all(scale.sign * end < scale.sign * floor for end in spot["ci"]):
                scores[spot["group"] or "the unknown group"] = spot["score"]
        worst = min(scores, key=lambda label: scale.sign * scores[label])
        if scale.sign * scores[worst] < scale.sign * floor:
            side = "over" if scale.lower_is_better else "under"
            yield "floor", f"{worst} scores {scores[worst]:.4g}, {side} {floor:g}"


def _score_worst(measure: Measure, rows: Bools) -> bool:
    """An empty output is the worst on ROUGE, but it invents no finding, and agrees with a normal study."""
    scale = measure.scale
    worst = scale.range[scale.lower_is_better] if scale.range else None
    return all(score == worst for score in measure.by_row[rows])
