"""study.json and compare.json, from the scores and records of the finished jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from genfair.report.results import FORMAT
from genfair.workflows.auditing import warnings
from genfair.workflows.auditing.constant import best_constant_scores
from genfair.workflows.auditing.sources import agreed_origin, software
from genfair.workflows.run_folder import flatten
from genfair.workflows.study.analysis import Analysis, Block
from genfair.workflows.study.folder import Record, StudyFolder
from genfair.workflows.study.plan import Arm, Job

_FOLDS_SHARE_ROWS = (
    "One fold's validation rows are another's test rows. An idea that is chosen on this page has met them, so "
    "its later test over these folds is somewhat flattered."
)


class Summary:
    def __init__(self, folder: StudyFolder, finished: Sequence[Job]) -> None:
        self._folder, self._plan, self._sample = folder, folder.plan, folder.sample
        self._records = {job: record for job in finished if (record := folder.finished(job))}
        self._analysis = analysis = Analysis(folder, finished)
        self._blocks = {arm: block for arm in self._plan.arms.values() if (block := analysis.block(arm))}
        self._comparisons = analysis.comparisons(self._blocks)
        scorer = self._sample.scorer
        self._constant = (
            best_constant_scores(scorer.references, scorer.rouge_kinds) if scorer.rouge_kinds else {}
        )
        self._settings = self._plan.audit.resolved(self._sample.cohort.cluster_column)

    def study(self) -> dict[str, Any]:
        plan, cohort = self._plan, self._sample.cohort
        # An arm of fewer runs is shown beside the baseline on those same runs.
        baselines = {
            block: self._analysis.audit(self._analysis.baseline, block)
            for block in set(self._blocks.values())
        }
        return {
            "format": FORMAT,
            "name": plan.path.stem,
            "split": self._sample.split,
            "rows": len(cohort.table),
            "clusters": len(set(cohort.clusters.tolist())),
            "folds": plan.settings.folds and plan.settings.folds.count,
            "seeds": list(plan.seeds),
            "tune": plan.grid if len(plan.grid) > 1 else [],
            "primary": plan.settings.primary.model_dump() | {"by_fold": self._primary_by_fold()},
            "attributes": dict(zip(cohort.groupings, plan.audit.by, strict=True)),
            "arms": {name: self._arm(arm, baselines) for name, arm in plan.arms.items()},
            "runs": [self._run(job) for job in plan.jobs],
            "constant_output": self._constant,
            "failed_gates": [],
            "warnings": self._warnings(list(self._blocks)),
            "settings": self._settings,
            "provenance": software() | self._sample.scorer.tools(),
        }

    def primary(self) -> dict[str, Any] | None:
        """As `genfair compare` writes it. None until both arms have a run in common."""
        primary = self._plan.settings.primary
        sides = {"baseline": self._analysis.baseline, "treated": self._plan.arms[primary.treated]}
        if (block := self._blocks.get(sides["treated"])) is None:
            return None
        made_by = {
            side: agreed_origin([self._records[job]["origin"] for job in block.jobs(arm)])
            for side, arm in sides.items()
        }
        return {
            "format": FORMAT,
            **self._comparisons[primary.treated],
            "primary": primary.model_dump() | {"split": self._sample.split},
            "seeds": dict.fromkeys(sides, len(block.seeds)),
            "constant_output": self._constant if block.folds == self._plan.folds else {},
            "dropped": None,
            "failed_gates": [],
            "warnings": self._warnings(list(sides.values())),
            "settings": self._settings | {"common": False},
            "provenance": software() | self._sample.scorer.tools() | made_by,
        }

    def _arm(self, arm: Arm, baselines: Mapping[Block, dict[str, Any]]) -> dict[str, Any]:
        block, is_baseline = self._blocks.get(arm), arm is self._analysis.baseline
        labels = [record["group_labels"] for job, record in self._records.items() if job.arm is arm]
        recipe = flatten(arm.trials[0].model_dump(mode="json", exclude={"audit", "format"}))
        set_by_study = {
            "training.seed",
            "data.fold",
            *(self._plan.settings.tune if len(arm.trials) > 1 else ()),
        }
        return {
            "exploratory": self._plan.is_exploratory(arm),
            "complete": block == Block(arm.folds, arm.seeds),
            "folds": list(block.folds) if block else [],
            "seeds": list(block.seeds) if block else [],
            "sweep": arm.sweep,
            "group_labels": labels[0] if labels else None,
            "settings": {key: value for key, value in recipe.items() if key not in set_by_study},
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

    def _primary_by_fold(self) -> list[dict[str, Any]]:
        primary = self._plan.settings.primary
        block = self._blocks.get(arm := self._plan.arms[primary.treated])
        by_fold = []
        for fold in block.folds if block and len(block.folds) > 1 else ():
            assert block
            result = self._analysis.compare(arm, Block((fold,), block.seeds))
            change = result.attributes[primary.attribute].metrics[primary.metric].mfd
            by_fold.append({"fold": fold, "rows": result.rows, "mfd": asdict(change)})
        return by_fold

    def _warnings(self, arms: Sequence[Arm]) -> list[str]:
        sample, doubts = self._sample, self._folder.doubts()
        if lacking := [job for job in self._plan.jobs if job.arm in arms and job not in self._records]:
            doubts.append(
                f"{len(lacking)} of the runs have failed or are not finished, so these results are "
                "provisional. The same command runs them."
            )
        if sample.split == "validation" and self._plan.settings.folds:
            doubts.append(_FOLDS_SHARE_ROWS)
        by_run = {job.name: record["warnings"] for job, record in self._records.items() if job.arm in arms}
        for arm in arms:
            block = self._blocks[arm]
            names = [f"{arm.name} with seed {seed}" for seed in block.seeds]
            doubts += warnings.about_seeds(dict(zip(names, self._analysis.runs(arm, block), strict=True)))
        about_cohort = warnings.about_cohort(sample.cohort, sample.scorer, None)
        return [*doubts, *warnings.of_runs(by_run), *sample.warnings, *about_cohort]
