"""`audit --discover`: which subgroup that nobody named is served worst?"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from genfair.auditing.cohort import Cohort, inference_of
from genfair.auditing.features import features_of
from genfair.auditing.sharing import SMALLEST_CELL, can_publish
from genfair.data.groups import Grouping
from genfair.fairness import Measure
from genfair.fairness.discovery import discover_subgroups, hold_out
from genfair.fairness.inputs import Bools, Ints
from genfair.fairness.rules import count_rules
from genfair.metrics.labels import lead_metrics
from genfair.metrics.tools import Tools

_ALWAYS_SHOWN = ("rule", "conditions", "metric", "within_margin", "verdict")


def discover(
    cohort: Cohort, measures: Mapping[str, Measure], tools: Tools, strata: Ints | None, *, shareable: bool
) -> dict[str, Any]:
    """The fields `discovery` and `discovered` of audit.json."""
    settings = tools.settings
    if not settings.discover:
        return {"discovery": None, "discovered": []}
    fewest = max(settings.min_group, SMALLEST_CELL) if shareable else settings.min_group
    inference = replace(inference_of(settings), min_group=fewest)
    # Of the six defaults, two stand for the rest. Each further rule would cost the others power.
    metrics = list(measures) if settings.metric or settings.score else lead_metrics(measures)
    features = features_of(cohort, tools, 2 * fewest)
    searched = {metric: measures[metric] for metric in metrics}
    held_out, published, entries = hold_out(cohort.clusters, settings.seed), cohort, []
    for subgroup, rule in discover_subgroups(searched, features, cohort.clusters, inference, strata):
        entries.append(entry := asdict(subgroup))
        if shareable:
            with_rule = _with_cells(published, rule.rows, held_out)
            rows = [np.full(len(held_out), True), *(measure.scored for measure in searched.values())]
            if all(can_publish(with_rule, each) for each in np.unique(rows, axis=0)):
                published = with_rule
            else:  # The finding stands, without the figures that a reader could subtract from others.
                entry |= {key: None for key in entry if key not in _ALWAYS_SHOWN}
    confirming = len(np.unique(cohort.clusters[held_out]))
    search = {
        "metrics": metrics,
        "rules": count_rules(features),
        "min_group": fewest,
        "searched_clusters": len(np.unique(cohort.clusters)) - confirming,
        "held_out_clusters": confirming,
    }
    return {"discovery": search, "discovered": entries}


def _with_cells(cohort: Cohort, rule: Bools, held_out: Bools) -> Cohort:
    """The cohort with the sets of rows that a rule's figures describe, as further attributes."""
    groupings = dict(cohort.groupings)
    for rows in (rule, rule & held_out, ~rule & held_out):
        name = f" cell {len(groupings)}"  # No attribute's name starts with a space.
        groupings[name] = Grouping((name,), rows[:, None], name, ((name,),), {})
    return replace(cohort, groupings=groupings)
