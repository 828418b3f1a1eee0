"""Audit one system's outputs: is there a gap between groups?"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Unpack

import numpy as np
import pandas as pd

from genfair.auditing import warnings
from genfair.auditing.case_mix import check_strata, strata_of
from genfair.auditing.clinical import clinical_errors
from genfair.auditing.cohort import Cohort, inference_of, require_groups
from genfair.auditing.discovery import discover
from genfair.auditing.features import features_of
from genfair.auditing.finish_reasons import count_finish_reasons, withhold_verdicts
from genfair.auditing.gates import failed_by_subgroups, failed_gates, failed_only_in_full
from genfair.auditing.results import Audit
from genfair.auditing.scoring import TableScorer, require_scores
from genfair.auditing.sharing import redact, suppress
from genfair.auditing.sources import Request, Sources, listed, paths_of, provenance_of
from genfair.config.audit import AuditSettings
from genfair.config.options import AuditOptions
from genfair.data import names
from genfair.data.finish_reasons import unanswered_rows
from genfair.data.tables import Source, Table
from genfair.fairness import Measure, audit_gaps
from genfair.metrics import clinical
from genfair.metrics.labels import lead_metrics
from genfair.metrics.tools import Tools
from genfair.progress import collect_warnings
from genfair.runs.provenance import software
from genfair.runs.result import FORMAT

WORST_CASES = 10


def audit(table: Sources, **options: Unpack[AuditOptions]) -> Audit:
    """Measure and test the gaps between groups in a model's outputs. Nothing is written until `save`.

        result = genfair.audit("predictions.csv", by=["sex", "age:40,65"], metric=["rougeL", my_metric])
        result.to_frame()
        result.save("audit")

    Args:
        table: a predictions file, a run folder or a DataFrame, or a list of them to pool.
        **options: the flags of `genfair audit`, as keywords. A single value stands for a list of one.

    Returns:
        The audit. Input that cannot be used raises InputError. A failed gate does not: see `failed_gates`.
    """
    sources = listed(table, "table")
    return run_audit(sources, Request.of(sources, options))


def run_audit(sources: Sequence[Source], request: Request) -> Audit:
    settings, tools = request.settings, Tools(request.settings)
    require_groups(settings)
    with warnings.from_reading(settings, request.warnings) as from_reading:
        cohort = Cohort.of(request.load(sources), settings, tools)
        if not (kept := cohort.with_references(settings)).all():
            cohort = Cohort.of(cohort.table.take(kept), settings, tools)
        made_by = provenance_of(sources)
    require_scores(cohort.table, settings)
    whole = cohort
    suppression = suppress(cohort, [cohort.table], settings.score) if settings.shareable else None
    cohort, rows = (suppression.cohort, suppression.tables[0]) if suppression else (cohort, cohort.table)

    scorer, inference = TableScorer(rows, settings, tools), inference_of(settings)
    strata, measures = strata_of(rows, scorer.tools), scorer.score(rows)
    gaps = audit_gaps(measures, cohort.groupings, cohort.clusters, inference, strata)
    data: dict[str, Any] = {"format": FORMAT, **asdict(gaps)}
    cohort.annotate(data["attributes"])
    data |= discover(cohort, measures, tools, strata, shareable=settings.shareable)
    if unanswered_rows(whole.table).any():
        withhold_verdicts(data["attributes"])
    errors = None
    if scorer.in_family(clinical.FAMILY):
        found, stated = map(scorer.tools.observations, (rows.text("prediction"), scorer.references))
        errors = clinical_errors(found, stated, cohort, inference)
    messages = [
        *from_reading,
        *warnings.about_system(rows, measures, scorer, made_by["inputs"], cohort),
        *warnings.about_cohort(cohort, scorer, request.examples),
        *warnings.about_statistics(data, settings),
    ]
    data |= {
        "constant_output": scorer.constant_output,
        "clinical": errors,
        "finish_reasons": count_finish_reasons(rows, cohort, settings.shareable),
        "worst_cases": _worst_cases(cohort, measures),
        "failed_gates": [
            *failed_gates(data["attributes"], measures, settings, unanswered_rows(rows)),
            *failed_by_subgroups(data["discovered"], settings),
        ],
        "warnings": list(dict.fromkeys(messages)),
        "settings": settings.resolved(cohort.cluster_column),
        "provenance": software() | scorer.provenance() | made_by,
    }
    if suppression:
        if suppression.hides_anything or settings.discover:
            data["failed_gates"] += failed_only_in_full(whole, [whole.table], tools, data["failed_gates"])
        redact(data, suppression)
    by_row = {name: measure.by_row for name, measure in measures.items()}
    scores = None if suppression else score_table(cohort, by_row)
    return Audit(data, paths_of([*sources, request.examples, settings.reference]), scores)


def check_auditable(table: Table, settings: AuditSettings) -> None:
    """Raise InputError now if predictions for these examples could not be audited with these settings."""
    require_groups(settings)
    tools = Tools(settings)
    with collect_warnings():  # The audit itself will give them.
        cohort = Cohort.of(table, settings, tools)
        features_of(cohort, tools, settings.min_group)
    require_scores(table, settings)
    check_strata(table, settings.adjust)
    if settings.shareable:
        suppress(cohort, [table], settings.score)
    scorer = TableScorer(table, settings, tools)
    scorer.check(scorer.references)
    if "findings" in settings.adjust:
        scorer.tools.observations(table.text("reference")[:1])


def _worst_cases(cohort: Cohort, measures: dict[str, Measure]) -> dict[str, Any]:
    metric = lead_metrics(measures)[0]
    scores, ids = measures[metric].by_row, cohort.table.text("id")
    merit = measures[metric].scale.sign * scores
    limit = np.sort(np.nan_to_num(merit, nan=np.inf))[:WORST_CASES][-1]
    worst = sorted(np.flatnonzero(merit <= limit), key=lambda row: (merit[row], ids[row]))[:WORST_CASES]
    cases = [
        {
            "id": ids[row],
            "score": float(scores[row]),
            "groups": {
                name: [each.names[index] for index in np.flatnonzero(each.members[row])]
                for name, each in cohort.groupings.items()
            },
        }
        for row in worst
    ]
    return {"metric": metric, "cases": cases, "tied": int(np.count_nonzero(merit <= limit)) - len(cases)}


def score_table(cohort: Cohort, scores: dict[str, Any]) -> pd.DataFrame:
    """Each row's id, patient and groups, and then the columns of `scores`."""
    columns: dict[str, Any] = {"id": cohort.table.text("id")}
    if column := cohort.cluster_column:
        # Any other column may hold text, such as the dialogue that several summaries share.
        if names.key(column) in names.keys(names.PATIENT):
            columns[column] = cohort.table.text(column)
        else:
            columns["cluster"] = cohort.clusters + 1
    for name in cohort.groupings:
        columns[f"{name}_group" if name in columns or name in scores else name] = cohort.labels(name)
    return pd.DataFrame(columns | scores)
