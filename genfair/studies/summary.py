"""study.json, from the scores and records of the finished jobs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from genfair.auditing import warnings
from genfair.auditing.compare import missed_findings
from genfair.config.loading import flatten
from genfair.config.model import PATH_KEYS
from genfair.config.recipe import Recipe
from genfair.metrics.clinical import total_findings
from genfair.models.r2gen import is_bare_r2gen
from genfair.report.wording import join
from genfair.runs.labeler_versions import about_runs
from genfair.runs.provenance import combine_records, software
from genfair.runs.result import FORMAT
from genfair.studies.analysis import Analysis, Runs
from genfair.studies.folder import Record, StudyFolder
from genfair.studies.plan import Arm, Job, StudyPlan
from genfair.studies.scoring import read_scores, stored_observations


def summarise(folder: StudyFolder, finished: Sequence[Job]) -> dict[str, Any]:
    plan, sample, cohort = folder.plan, folder.sample, folder.sample.cohort
    records = {job: record for job in finished if (record := folder.finished(job))}
    analysis = Analysis(folder, records)
    comparisons = analysis.comparisons()
    messages = list(_warnings(folder, records, analysis, list(plan.arms.values())))
    for runs in analysis.runs.values():
        messages += warnings.about_statistics(analysis.audit(plan.baseline, runs), plan.audit)
    return {
        "format": FORMAT,
        "name": plan.path.stem,
        "split": sample.split,
        "rows": len(cohort.table),
        "clusters": len(set(cohort.clusters.tolist())),
        "folds": plan.settings.folds and plan.settings.folds.count,
        "seeds": list(plan.seeds),
        "tune": plan.grid if len(plan.grid) > 1 else [],
        "primary": plan.settings.primary.model_dump() | _primary(folder, records, analysis),
        "attributes": dict(zip(cohort.groupings, plan.audit.by, strict=True)),
        "arms": {
            name: _arm(plan, arm, records, analysis) | {"comparison": comparisons.get(name)}
            for name, arm in plan.arms.items()
        },
        "runs": [_run(folder, job, records.get(job)) for job in plan.jobs],
        "constant_output": sample.constant_output,
        "failed_gates": [],
        "warnings": list(dict.fromkeys(messages)),
        "settings": plan.audit.resolved(cohort.cluster_column),
        "provenance": software() | sample.provenance,
    }


def _primary(folder: StudyFolder, records: Mapping[Job, Record], analysis: Analysis) -> dict[str, Any]:
    plan, primary = folder.plan, folder.plan.settings.primary
    if (runs := analysis.runs.get(plan.treated)) is None:
        return {"by_fold": [], "made_by": None, "warnings": []}
    by_fold = []
    for fold in runs.folds if len(runs.folds) > 1 else ():
        result = analysis.compare(plan.treated, Runs((fold,), runs.seeds))
        change = result.attributes[primary.attribute].metrics[primary.metric].mfd
        by_fold.append({"fold": fold, "rows": result.rows, "mfd": asdict(change)})
    made_by = {
        side: combine_records(
            records[Job(arm, fold, seed)]["origin"] for seed in runs.seeds for fold in runs.folds
        )
        for side, arm in (("baseline", plan.baseline), ("treated", plan.treated))
    }
    messages = list(_warnings(folder, records, analysis, [plan.baseline, plan.treated]))
    missed = _missed_findings(folder, runs)
    return {"by_fold": by_fold, "made_by": made_by, "missed_findings": missed, "warnings": messages}


def _missed_findings(folder: StudyFolder, runs: Runs) -> dict[str, Any] | None:
    baseline: list[dict[str, int]] = []
    treated: list[dict[str, int]] = []
    for counts, arm in ((baseline, folder.plan.baseline), (treated, folder.plan.treated)):
        for seed in runs.seeds:
            scores = read_scores(folder, *(Job(arm, fold, seed) for fold in runs.folds))
            if (observations := stored_observations(scores)) is None:
                return None
            counts.append(total_findings(*observations))
    return missed_findings(baseline, treated)


def _arm(plan: StudyPlan, arm: Arm, records: Mapping[Job, Record], analysis: Analysis) -> dict[str, Any]:
    runs, first = analysis.runs.get(arm), next((records[job] for job in records if job.arm is arm), None)
    # The model and the files as they were named where the arm ran.
    recipe = Recipe.model_validate(first["trials"][0]["recipe"]) if first else arm.trials[0]
    varied = ["training.seed", *(plan.settings.tune if len(arm.trials) > 1 else ())]
    if plan.settings.folds:
        varied.append("data.fold.index")
    return {
        "exploratory": plan.is_exploratory(arm),
        "complete": runs == Runs(arm.folds, arm.seeds),
        "folds": list(runs.folds) if runs else [],
        "seeds": list(runs.seeds) if runs else [],
        "sweep": arm.sweep,
        "group_labels": first["group_labels"] if first else recipe.group_labels,
        "settings": {
            key: value
            for key, value in flatten(recipe.model_dump(mode="json", exclude={"audit", "format"})).items()
            if not any(f"{key}.".startswith(f"{section}.") for section in varied)
        },
        "audit": analysis.audit(arm, runs) if runs else None,
        # An arm of fewer runs is shown beside the baseline on those same runs.
        "baseline_audit": analysis.audit(plan.baseline, runs) if runs and arm is not plan.baseline else None,
    }


def _run(folder: StudyFolder, job: Job, record: Record | None) -> dict[str, Any]:
    run = {"name": job.name, "arm": job.arm.name, "fold": job.fold, "seed": job.seed, "status": "finished"}
    if record is None:
        error = (folder.record(job) or {}).get("error")
        return run | {"status": "pending" if error is None else "failed", "error": error}
    trials = [{key: trial[key] for key in ("validation_quality", "stages")} for trial in record["trials"]]
    return run | {"trials": trials, "chosen": record["chosen"], "selection": record["selection"]}


def _warnings(
    folder: StudyFolder, records: Mapping[Job, Record], analysis: Analysis, arms: Sequence[Arm]
) -> Iterator[str]:
    plan, jobs = folder.plan, [job for job in folder.plan.jobs if job.arm in arms]
    if folder.sample.split == "test":
        # What has changed since test scores were first seen could have been chosen to suit them.
        yield from folder.deviations
        scored = {f"{path.parent.name}/{path.stem}" for path in folder.results.glob("scores/*/*.csv")}
        if dropped := sorted(scored - {job.name for job in plan.jobs}):
            yield (
                f"Runs that have test scores are no longer in the study ({join(dropped)}), so the results "
                "and the correction for the number of comparisons leave them out."
            )
    if lacking := sum(job not in records for job in jobs):
        yield (
            f"These results are provisional: {lacking} of {len(jobs)} runs have failed or are not "
            "finished. The same command, without --report-only, runs them."
        )
    if folder.sample.split == "validation" and plan.settings.folds:
        yield (
            "One fold's validation rows are another's test rows. An idea that is chosen on this page has met "
            "them, so its later test over these folds is somewhat flattered."
        )
    for arm in arms:
        if runs := analysis.runs.get(arm):
            names = [f"{arm.name} with seed {seed}" for seed in runs.seeds]
            yield from warnings.about_seeds(dict(zip(names, analysis.measures(arm, runs), strict=True)))
    yield from warnings.of_runs({job.name: _about_run(folder, job, records) for job in jobs})
    yield from about_runs([records[job] for job in jobs if job in records])
    yield from folder.warnings
    yield from folder.sample.warnings


def _about_run(folder: StudyFolder, job: Job, records: Mapping[Job, Record]) -> Iterator[str]:
    if (record := folder.record(job)) is None:
        if folder.record_file(job).exists():
            yield "The files under scores/ are no longer as written, and are left out. Restore them."
        return
    if "error" in record:
        yield f"Failed. {record['error']}"
        return
    yield from record["warnings"]
    if _warm_models(record) != _warm_models(records.get(replace(job, arm=folder.plan.baseline), record)):
        yield "The warm model is not the baseline's, so a difference may come from the warm-up."
    # A model's name or an image's path may come to hold something else between two runs.
    for kind in ("model", "images"):
        alike = {
            other: found
            for other, theirs in records.items()
            if (found := theirs.get("hashes", {}).get(kind))
            and _location(kind, other, theirs) == _location(kind, job, record)
        }
        if job in alike and alike[job] != alike[first := next(iter(alike))]:
            yield f"The files of its {kind} are not those that {first.name} read."


def _location(kind: str, job: Job, record: Record) -> object:
    """Equal for runs that should have read the same files."""
    if kind == "images":
        return job.fold
    model = record["trials"][record["chosen"]]["recipe"]["model"]
    if "scratch" in model:  # It is read from no file, and its weights follow from the seed.
        return job
    # A new R2Gen's vocabulary is its fold's.
    return [*map(model.get, PATH_KEYS), job.fold if is_bare_r2gen(model["name"]) else None]


def _warm_models(record: Record) -> list[str | None]:
    return [trial["stages"].get("warmup", {}).get("hash") for trial in record["trials"]]
