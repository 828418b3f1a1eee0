"""Audit one system's outputs: is there a gap between groups?"""

from dataclasses import asdict
from typing import Any, Unpack

import numpy as np
import pandas as pd

from genfair.auditing import scoring, warnings
from genfair.auditing.clinical import clinical_errors
from genfair.auditing.cohort import Cohort, inference_of, require_groups
from genfair.auditing.constant import best_constant_scores
from genfair.auditing.gates import failed_gates
from genfair.auditing.results import FORMAT, Audit
from genfair.auditing.sharing import redact, suppress
from genfair.auditing.sources import Request, Sources, listed, origin, software
from genfair.config.audit import AuditOptions, AuditSettings
from genfair.data import names
from genfair.data.tables import Table
from genfair.fairness import Measure, audit_gaps
from genfair.metrics.bertscore import bert_scores
from genfair.report.wording import lead_metrics

WORST_CASES = 10


def audit(table: Sources, **options: Unpack[AuditOptions]) -> Audit:
    """Measure and test the gaps between groups in a model's outputs. Nothing is written until `save`.

    `table` is a predictions file, a run folder or a DataFrame, or a list of them to pool. The keywords are
    the flags of `genfair audit`, and a single string stands for a list of one:

        result = genfair.audit("predictions.csv", by=["sex", "age:40,65"], adjust="findings")
        result.to_frame()
        result.save("audit")

    Input that cannot be used raises InputError. A failed gate does not raise: see `result.failed_gates`.
    """
    sources = listed(table, "table")
    request = Request(sources, options)
    settings = request.settings
    require_groups(settings)
    with warnings.logged_warnings(settings) as logged:
        cohort = Cohort.of(request.load(sources), settings)
        made_by = origin(sources)
    scoring.require_scores(cohort.table, settings)
    suppression = suppress(cohort, [cohort.table], settings.score) if settings.shareable else None
    cohort, rows = (suppression.cohort, suppression.tables[0]) if suppression else (cohort, cohort.table)

    scorer, inference = scoring.Scorer(rows, settings), inference_of(settings)
    strata, scores = scorer.strata(), scorer.score(rows)
    gaps = audit_gaps(scores.measures, cohort.attributes, cohort.clusters, inference, strata)
    data: dict[str, Any] = {"format": FORMAT, **asdict(gaps)}
    cohort.annotate(data["attributes"])
    constant = best_constant_scores(scorer.references, scorer.rouge_kinds) if scorer.rouge_kinds else {}
    clinical = None
    if scores.found is not None:
        clinical = clinical_errors(scores.found, scorer.stated, cohort, inference)
    doubts = [
        *logged,
        *warnings.about_system(rows, scores, scorer, constant, made_by["inputs"]),
        *warnings.about_cohort(cohort, scorer, request.examples),
        *warnings.about_statistics(data, settings),
    ]
    data |= {
        "constant_output": constant,
        "clinical": clinical,
        "worst_cases": _worst_cases(cohort, scores.measures),
        "failed_gates": failed_gates(data["attributes"], settings),
        "warnings": list(dict.fromkeys(doubts)),
        "settings": settings.resolved(cohort.cluster_column),
        "provenance": software() | scorer.tools() | made_by,
    }
    if suppression:
        redact(data, suppression)
    return Audit(data, request.paths, None if suppression else score_table(cohort, scores.measures))


def check_auditable(table: Table, settings: AuditSettings) -> None:
    """Raise InputError now if predictions for these examples could not be audited with these settings."""
    require_groups(settings)
    with warnings.logged_warnings(settings):  # The audit itself will give them.
        cohort = Cohort.of(table, settings)
    scoring.require_scores(table, settings)
    for name in settings.adjust:
        if name not in scoring.DERIVED_STRATA:
            scoring.column_levels(table, name)
    if settings.shareable:
        suppress(cohort, [table], settings.score)
    scorer = scoring.Scorer(table, settings)  # Loads the labeler.
    if "bertscore" in settings.text_metrics:
        bert_scores(["trial"], ["trial"], scorer.bertscore_model)


def _worst_cases(cohort: Cohort, measures: dict[str, Measure]) -> dict[str, Any]:
    metric = lead_metrics(measures)[0]
    scores, ids = measures[metric].by_row, cohort.table.text("id")
    limit = np.sort(np.nan_to_num(scores, nan=np.inf))[:WORST_CASES][-1]
    worst = sorted(np.flatnonzero(scores <= limit), key=lambda row: (scores[row], ids[row]))[:WORST_CASES]
    cases = [
        {
            "id": ids[row],
            "score": float(scores[row]),
            "groups": {
                name: [each.labels[index] for index in np.flatnonzero(each.members[row])]
                for name, each in cohort.groupings.items()
            },
        }
        for row in worst
    ]
    return {"metric": metric, "cases": cases, "tied": int(np.count_nonzero(scores <= limit)) - len(cases)}


def score_table(cohort: Cohort, measures: dict[str, Measure]) -> pd.DataFrame:
    columns: dict[str, Any] = {"id": cohort.table.text("id")}
    if column := cohort.cluster_column:
        # Any other column may hold text, such as the dialogue that several summaries share.
        if names.key(column) in names.keys(names.PATIENT):
            columns[column] = cohort.table.text(column)
        else:
            columns["cluster"] = cohort.clusters + 1
    for name in cohort.groupings:
        columns[f"{name}_group" if name in columns or name in measures else name] = cohort.labels(name)
    return pd.DataFrame(columns | {name: measure.by_row for name, measure in measures.items()})
