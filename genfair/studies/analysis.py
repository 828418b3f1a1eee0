"""A study's statistics: each arm on its own, and each against the baseline on the same examples and seeds."""

from collections.abc import Collection
from dataclasses import asdict
from functools import cache
from typing import Any, NamedTuple

from genfair.auditing.cohort import Cohort, inference_of
from genfair.fairness import Measure, audit_gaps
from genfair.fairness.compare import compare_uncorrected, correct_together
from genfair.fairness.inputs import Ints, everyone_of
from genfair.fairness.results import SystemComparison
from genfair.fairness.seeds import example_distances, mean_over_seeds
from genfair.studies.folder import StudyFolder
from genfair.studies.plan import Arm, Fold, Job
from genfair.studies.scoring import read_scores


class Runs(NamedTuple):
    """Folds and seeds, with a run for each pair of them. The folds of one seed are pooled."""

    folds: tuple[Fold, ...]
    seeds: tuple[int, ...]


class Analysis:
    """`runs` has, for each arm, the most runs that it and the baseline have both finished."""

    def __init__(self, folder: StudyFolder, finished: Collection[Job]) -> None:
        self._folder, self._plan, self._sample = folder, folder.plan, folder.sample
        self._inference = inference_of(self._plan.audit)
        arms, baseline = self._plan.arms.values(), self._plan.baseline
        self.runs = {arm: runs for arm in arms if (runs := _shared_runs(arm, baseline, finished))}
        # The baseline's are asked for again with each arm.
        self.measures, self.audit = cache(self._measures), cache(self._audit)

    def comparisons(self) -> dict[str, dict[str, Any]]:
        """As in compare.json, by arm. The primary test stands alone, and the rest are corrected together."""
        primary, baseline = self._plan.settings.primary, self._plan.baseline
        corrected = correct_together(
            {arm.name: self.compare(arm, runs) for arm, runs in self.runs.items() if arm is not baseline},
            self._inference.alpha,
            (primary.treated, primary.attribute, primary.metric),
        )
        results = {name: asdict(comparison) for name, comparison in corrected.items()}
        for result in results.values():
            self._sample.cohort.annotate(result["attributes"])
        return results

    def compare(self, arm: Arm, runs: Runs) -> SystemComparison:
        cohort, strata = self._cohort(runs)
        sides = self.measures(self._plan.baseline, runs), self.measures(arm, runs)
        return compare_uncorrected(*sides, cohort.groupings, cohort.clusters, self._inference, strata)

    def _audit(self, arm: Arm, runs: Runs) -> dict[str, Any]:
        """As in audit.json, with intervals for the overall scores and the distances between examples."""
        (cohort, strata), seeds = self._cohort(runs), self.measures(arm, runs)
        measures = mean_over_seeds(seeds)
        result = asdict(audit_gaps(measures, cohort.groupings, cohort.clusters, self._inference, strata))
        cohort.annotate(result["attributes"])
        for name, groups in cohort.groupings.items():
            for metric, gap in result["attributes"][name]["metrics"].items():
                gap["by_example"] = example_distances(
                    [seed[metric] for seed in seeds], groups, gap["left_out"]
                )
                del gap["wasserstein"], gap["random_pairing"]
        everyone = {"all": everyone_of(len(cohort.table))}
        whole = audit_gaps(measures, everyone, cohort.clusters, self._inference).attributes["all"]
        return result | {"overall_cis": whole.groups["all"].score_cis}

    def _measures(self, arm: Arm, runs: Runs) -> list[dict[str, Measure]]:
        """Each seed's scores, by metric."""
        seeds = (
            read_scores(self._folder, *(Job(arm, fold, seed) for fold in runs.folds)) for seed in runs.seeds
        )
        return [
            {
                name: metric.measure({column: scores.numbers(column) for column in metric.reads})
                for name, metric in self._sample.metrics.items()
            }
            for scores in seeds
        ]

    def _cohort(self, runs: Runs) -> tuple[Cohort, Ints | None]:
        """The examples of these folds, and their strata of case mix."""
        rows, strata = self._sample.rows(*runs.folds), self._sample.strata
        return self._sample.cohort.take(rows), None if strata is None else strata[rows]


def _shared_runs(arm: Arm, baseline: Arm, finished: Collection[Job]) -> Runs | None:
    def is_done(fold: Fold, seed: int) -> bool:
        return Job(arm, fold, seed) in finished and Job(baseline, fold, seed) in finished

    choices = [
        Runs(folds, tuple(other for other in arm.seeds if all(is_done(fold, other) for fold in folds)))
        for seed in arm.seeds
        if (folds := tuple(fold for fold in arm.folds if is_done(fold, seed)))
    ]
    return max(choices, key=lambda runs: (len(runs.folds) * len(runs.seeds), len(runs.folds)), default=None)
