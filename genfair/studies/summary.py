"""study.json, from the scores and records of the finished jobs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from genfair.auditing import warnings
from genfair.config.loading import flatten
from genfair.config.model import PLACES
from genfair.config.recipe import Recipe
from genfair.models.r2gen import is_bare_r2gen
from genfair.runs.provenance import combine_records, software
from genfair.runs.result import FORMAT
from genfair.studies.analysis import Analysis, Block
from genfair.studies.folder import Record, StudyFolder
from genfair.studies.plan import Arm, Job

_FOLDS_SHARE_ROWS = (
    "One fold's validation rows are another's test rows. An idea that is chosen on this page has met them, "
    "so its later test over these folds is somewhat flattered."
)
_ALTERED = "The files under scores/ are no longer as they were written, and are left out. Restore them."
_OWN_START = "The warm model is not the baseline's, so a difference may come from the warm-up."


class Summary:
    def __init__(self, folder: StudyFolder, finished: Sequence[Job]) -> None:
        self._folder, self._plan, self._sample = folder, folder.plan, folder.sample
        self._records = {job: record for job in finished if (record := folder.finished(job))}
        self._analysis = analysis = Analysis(folder, finished)
        self._blocks = {arm: block for arm in self._plan.arms.values() if (block := analysis.block(arm))}
        self._comparisons = analysis.comparisons(self._blocks)
        self._settings = self._plan.audit.resolved(self._sample.cohort.cluster_column)

    def study(self) -> dict[str, Any]:
        plan, cohort = self._plan, self._sample.cohort
        # An arm of fewer runs is shown beside the baseline on those same runs.
        baselines = {
            block: self._analysis.audit(self._analysis.baseline, block)
            for block in dict.fromkeys(self._blocks.values())
        }
        of_statistics = [
            each for audit in baselines.values() for each in warnings.about_statistics(audit, plan.audit)
        ]
        return {
            "format": FORMAT,
            "name": plan.path.stem,
            "split": self._sample.split,
            "rows": len(cohort.table),
            "clusters": len(set(cohort.clusters.tolist())),
            "folds": plan.settings.folds and plan.settings.folds.count,
            "seeds": list(plan.seeds),
            "tune": plan.grid if len(plan.grid) > 1 else [],
            "primary": self._primary(),
            "attributes": dict(zip(cohort.groupings, plan.audit.by, strict=True)),
            "arms": {name: self._arm(arm, baselines) for name, arm in plan.arms.items()},
            "runs": [self._run(job) for job in plan.jobs],
            "constant_output": self._sample.constant_output,
            "failed_gates": [],
            "warnings": list(dict.fromkeys([*self._warnings(list(plan.arms.values())), *of_statistics])),
            "settings": self._settings,
            "provenance": software() | self._sample.tools,
        }

    def _primary(self) -> dict[str, Any]:
        primary = self._plan.settings.primary
        sides = {"baseline": self._analysis.baseline, "treated": self._plan.arms[primary.treated]}
        if (block := self._blocks.get(sides["treated"])) is None:
            return primary.model_dump() | {"by_fold": [], "made_by": None, "warnings": []}
        by_fold = []
        for fold in block.folds if len(block.folds) > 1 else ():
            result = self._analysis.compare(sides["treated"], Block((fold,), block.seeds))
            change = result.attributes[primary.attribute].metrics[primary.metric].mfd
            by_fold.append({"fold": fold, "rows": result.rows, "mfd": asdict(change)})
        made_by = {
            side: combine_records([self._records[job]["origin"] for job in block.jobs(arm)])
            for side, arm in sides.items()
        }
        messages = self._warnings(list(sides.values()))
        return primary.model_dump() | {"by_fold": by_fold, "made_by": made_by, "warnings": messages}

    def _arm(self, arm: Arm, baselines: Mapping[Block, dict[str, Any]]) -> dict[str, Any]:
        block, is_baseline = self._blocks.get(arm), arm is self._analysis.baseline
        records = [record for job, record in self._records.items() if job.arm is arm]
        # The model and the files as they were named where the arm ran.
        ran = Recipe.model_validate(records[0]["trials"][0]["recipe"]) if records else arm.trials[0]
        recipe = flatten(ran.model_dump(mode="json", exclude={"audit", "format"}))
        set_by_study = {
            "training.seed",
            *(["data.fold.index"] if self._plan.settings.folds else []),
            *(self._plan.settings.tune if len(arm.trials) > 1 else ()),
        }
        return {
            "exploratory": self._plan.is_exploratory(arm),
            "complete": block == Block(arm.folds, arm.seeds),
            "folds": list(block.folds) if block else [],
            "seeds": list(block.seeds) if block else [],
            "sweep": arm.sweep,
            "group_labels": records[0]["group_labels"] if records else ran.group_labels,
            "settings": {key: value for key, value in recipe.items() if not _is_under(key, set_by_study)},
            "audit": block and (baselines[block] if is_baseline else self._analysis.audit(arm, block)),
            "baseline_audit": baselines[block] if block and not is_baseline else None,
            "comparison": self._comparisons.get(arm.name),
        }

    def _run(self, job: Job) -> dict[str, Any]:
        record: Record = self._folder.record(job) or {}
        status = "finished" if job in self._records else "failed" if "error" in record else "pending"
        run = {"name": job.name, "arm": job.arm.name, "fold": job.fold, "seed": job.seed, "status": status}
        if status != "finished":
            return run | {"error": record.get("error")}
        trials = [{key: trial[key] for key in ("validation_quality", "stages")} for trial in record["trials"]]
        return run | {"trials": trials, "chosen": record["chosen"], "selection": record["selection"]}

    def _warnings(self, arms: Sequence[Arm]) -> list[str]:
        sample, jobs = self._sample, [job for job in self._plan.jobs if job.arm in arms]
        by_run = {job.name: self._run_warnings(job) for job in jobs}
        messages = self._folder.warnings()
        if lacking := sum(job not in self._records for job in jobs):
            messages.append(
                f"These results are provisional: {lacking} of {len(jobs)} runs have failed or are not "
                "finished. The same command, without --report-only, runs them."
            )
        if sample.split == "validation" and self._plan.settings.folds:
            messages.append(_FOLDS_SHARE_ROWS)
        for arm in arms:
            if block := self._blocks.get(arm):
                names = [f"{arm.name} with seed {seed}" for seed in block.seeds]
                messages += warnings.about_seeds(
                    dict(zip(names, self._analysis.runs(arm, block), strict=True))
                )
        return [*messages, *warnings.of_runs(by_run), *sample.warnings]

    def _run_warnings(self, job: Job) -> list[str]:
        if (record := self._folder.record(job)) is None:
            return [_ALTERED] if self._folder.is_altered(job) else []
        if "error" in record:
            return [f"Failed. {record['error']}"]
        baseline = self._records.get(Job(self._analysis.baseline, job.fold, job.seed), record)
        own_start = [_OWN_START] if _warm_models(record) != _warm_models(baseline) else []
        return [*record["warnings"], *own_start, *self._changed_files(job, record)]

    def _changed_files(self, job: Job, record: Record) -> Iterator[str]:
        """A model's name or an image's path may come to hold something else between two runs."""
        for kind in ("model", "images"):
            alike = {
                other: found
                for other, theirs in self._records.items()
                if (found := theirs.get("hashes", {}).get(kind))
                and _place(kind, other, theirs) == _place(kind, job, record)
            }
            if job in alike and alike[job] != alike[first := next(iter(alike))]:
                yield f"The files of its {kind} are not those that {first.name} read."


def _is_under(key: str, sections: set[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def _place(kind: str, job: Job, record: Record) -> object:
    """Equal for runs that should have read the same files."""
    if kind == "images":
        return job.fold
    model = record["trials"][record["chosen"]]["recipe"]["model"]
    # A new R2Gen's vocabulary is its fold's.
    return [*map(model.get, PLACES), job.fold if is_bare_r2gen(model["name"]) else None]


def _warm_models(record: Record) -> list[str | None]:
    return [trial["stages"].get("warmup", {}).get("hash") for trial in record["trials"]]
