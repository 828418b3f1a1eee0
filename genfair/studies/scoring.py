"""A job's predictions to its scores by example: a table with no text, from which any statistic can be redone.

That is written when the job ends, and again whenever the study's `audit` changes.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from genfair.auditing.audit import score_table
from genfair.auditing.scoring import TableScorer
from genfair.auditing.warnings import about_system
from genfair.config.functions import result_name
from genfair.data.predictions import load_predictions
from genfair.data.tables import Table, concat, read_table, write_table
from genfair.fairness.inputs import Bools
from genfair.files import file_hash, read_json
from genfair.finetuning.metrics_log import known_groupings
from genfair.metrics import clinical
from genfair.metrics.chexpert import OBSERVATIONS
from genfair.metrics.registry import BUILT_IN
from genfair.progress import log
from genfair.studies.folder import Record, StudyFolder
from genfair.studies.plan import Job
from genfair.studies.sample import rows_by_id

OBSERVED = ("prediction_observations", "reference_observations")


def read_scores(folder: StudyFolder, *jobs: Job) -> Table:
    """The stored scores of jobs on different folds, pooled, in the order of the sample's rows."""
    examples = folder.sample.cohort.table.take(folder.sample.rows(*(job.fold for job in jobs)))
    return rows_by_id(concat([read_table(folder.scores_file(job)) for job in jobs]), examples.text("id"))


def stored_observations(scores: Table) -> Bools | None:
    """[2, rows, observations]: those of the outputs and of the references. None if none were labelled."""
    if not all(column in scores.frame for column in OBSERVED):
        return None
    sides = ([cell.split("|") for cell in scores.text(column)] for column in OBSERVED)
    return np.array([[[name in row for name in OBSERVATIONS] for row in side] for side in sides])


def refresh_scores(folder: StudyFolder, jobs: Iterable[Job]) -> None:
    """Bring the finished jobs' scores up to the study's `audit` settings."""
    groups = folder.sample.groups_hash()
    for job in jobs:
        record = read_json(folder.record_file(job))
        if missing := folder.missing_metrics(record):
            log.info("Scoring %s on %s", job.name, ", ".join(missing))
        if missing or record["groups"] != groups:
            write_scores(folder, job, record)


def write_scores(folder: StudyFolder, job: Job, record: Record) -> None:
    """Score the metrics that the job lacks, and write its table and its record."""
    sample, file = folder.sample, folder.scores_file(job)
    rows = sample.rows(job.fold)
    stored = _stored_columns(read_scores(folder, job), record["metrics"]) if record["metrics"] else {}
    scored, warnings = _score(folder, job, record) if folder.missing_metrics(record) else ({}, [])
    strata = {} if sample.strata is None else {"case_mix_stratum": sample.strata[rows]}
    folder.preregister()
    write_table(score_table(sample.cohort.take(rows), stored | scored | strata), file)
    run, training = folder.predictions(record).parent, sample.splits[job.fold]["train"]
    # An arm with a group's share of its own has other training rows than the sample's.
    has_same_rows = job.arm.trials[0].data == folder.plan.baseline.trials[0].data
    selection = _selection(run, training, folder.plan.audit.by) if has_same_rows else {}
    update = {
        "scores_sha256": file_hash(file),
        "metrics": record["metrics"] | sample.identities,
        "groups": sample.groups_hash(),
        "selection": selection or record["selection"],
        "warnings": list(dict.fromkeys([*record["warnings"], *warnings])),
    }
    folder.write_record(job, record | update)


def _score(folder: StudyFolder, job: Job, record: Record) -> tuple[dict[str, Any], list[str]]:
    """The columns of the missing metrics, and any warnings about the job's outputs."""
    audit, missing, held_out = folder.plan.audit, folder.missing_metrics(record), folder.sample.cohort.table
    examples = held_out.take(folder.sample.rows(job.fold))
    outputs = rows_by_id(load_predictions([folder.predictions(record)]), examples.text("id"))
    names = [name for name in audit.text_metrics if result_name(name) in missing]
    scorer = TableScorer(examples, audit.model_copy(update={"metric": names}))
    texts = outputs.text("prediction"), scorer.references
    # The folds are pooled, so all of them must weigh words by the same references.
    statistics = scorer.statistics(*texts, corpus=held_out.text("reference"))
    measures = scorer.measures(statistics)
    columns: dict[str, Any] = {name: measure.by_row for name, measure in measures.items()}
    columns |= {column: statistics[column] for metric in scorer.metrics.values() for column in metric.reads}
    if scorer.in_family(clinical.FAMILY):
        for column, found in zip(OBSERVED, map(scorer.tools.observations, texts), strict=True):
            columns[column] = ["|".join(np.array(OBSERVATIONS)[row]) for row in found]
    return columns, list(about_system(outputs, measures, scorer, [record["origin"]]))


def _stored_columns(table: Table, metrics: Iterable[str]) -> dict[str, Any]:
    """All that was scored before, also on metrics that the study has since dropped."""
    statistics = [column for name in metrics if name in BUILT_IN for column in BUILT_IN[name].reads]
    numbers = {name: table.numbers(name) for name in (*metrics, *statistics) if name in table.frame}
    return numbers | {name: table.text(name) for name in OBSERVED if name in table.frame}


def _selection(run: Path, training: Table, by: list[str]) -> dict[str, Any]:
    """Each group's share of the training rows, and of those that steps were taken on."""
    if not (record := run / "stages/train.json").is_file():
        return {}
    row_of = {id_: row for row, id_ in enumerate(training.text("id"))}
    rows = [row_of[id_] for step in read_json(record)["records"] for id_ in step["selected"]]
    return {
        spec: {
            label: {"training": float(members.mean()), "selected": float(members[rows].mean())}
            for label, members in zip(grouping.names, grouping.members.T, strict=True)
        }
        for spec in by
        for grouping in known_groupings(training, [spec])
    }
