"""A study's statistics: each arm on its own, and each against the baseline on the same examples and seeds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from genfair.auditing.cohort import inference_of
from genfair.fairness import Groups, Measure, audit_gaps
from genfair.fairness.compare import compare_uncorrected, correct_together
from genfair.fairness.results import SystemComparison
from genfair.fairness.seeds import example_distances, mean_over_seeds
from genfair.studies.folder import StudyFolder
from genfair.studies.plan import Arm, Fold, Job
from genfair.studies.scoring import read_measures


@dataclass(frozen=True)
class Block:
    """Folds and seeds, with a run for each pair. The folds of one seed are pooled, and count as one run."""

    folds: tuple[Fold, ...]
    seeds: tuple[int, ...]

    def jobs(self, arm: Arm) -> list[Job]:
        return [Job(arm, fold, seed) for seed in self.seeds for fold in self.folds]


class Analysis:
    def __init__(self, folder: StudyFolder, finished: Sequence[Job]) -> None:
        self._finished = set(finished)
        self._plan, self._sample = folder.plan, folder.sample
        self._inference = inference_of(self._plan.audit)
        self.baseline = self._plan.baseline
        self._read = cache(partial(read_measures, folder))

    def block(self, arm: Arm) -> Block | None:
        """The most runs that this arm and the baseline have both finished. It is all of them, in the end."""
        done = {
            seed: tuple(
                fold
                for fold in arm.folds
                if {Job(arm, fold, seed), Job(self.baseline, fold, seed)} <= self._finished
            )
            for seed in arm.seeds
        }
        blocks = [
            Block(folds, tuple(seed for seed in done if set(folds) <= set(done[seed])))
            for folds in done.values()
            if folds
        ]
        return max(
            blocks, key=lambda each: (len(each.folds) * len(each.seeds), len(each.folds)), default=None
        )

    def runs(self, arm: Arm, block: Block) -> list[dict[str, Measure]]:
        """For each seed, its folds' scores in the order of the sample's rows."""
        order = np.argsort(np.concatenate([np.flatnonzero(self._sample.rows(fold)) for fold in block.folds]))
        by_seed = [[self._read(Job(arm, fold, seed)) for fold in block.folds] for seed in block.seeds]
        return [
            {
                name: Measure.combine([fold[name] for fold in folds], np.concatenate).take(order)
                for name in folds[0]
            }
            for folds in by_seed
        ]

    def audit(self, arm: Arm, block: Block) -> dict[str, Any]:
        """As in audit.json, with intervals for the overall scores and the distances between examples."""
        rows, runs = self._sample.rows(*block.folds), self.runs(arm, block)
        cohort, measures = self._sample.cohort.take(rows), mean_over_seeds(runs)
        result = asdict(
            audit_gaps(measures, cohort.attributes, cohort.clusters, self._inference, self._strata(block))
        )
        cohort.annotate(result["attributes"])
        for name, groups in cohort.attributes.items():
            for metric, figures in result["attributes"][name]["metrics"].items():
                distances = example_distances([run[metric] for run in runs], groups, figures["left_out"])
                figures["by_example"] = distances
                del figures["wasserstein"], figures["random_pairing"]
        everyone = {"all": Groups(("all",), np.full((len(cohort.table), 1), True))}
        whole = audit_gaps(measures, everyone, cohort.clusters, self._inference).attributes["all"]
        return result | {"overall_cis": whole.groups["all"].score_cis}

    def comparisons(self, blocks: dict[Arm, Block]) -> dict[str, dict[str, Any]]:
        """As in compare.json, by arm. The primary test stands alone, and the rest are corrected together."""
        primary = self._plan.settings.primary
        arms = {arm: block for arm, block in blocks.items() if arm is not self.baseline}
        corrected = correct_together(
            {arm.name: self.compare(arm, block) for arm, block in arms.items()},
            self._inference.alpha,
            (primary.treated, primary.attribute, primary.metric),
        )
        results = {name: asdict(comparison) for name, comparison in corrected.items()}
        for result in results.values():
            self._sample.cohort.annotate(result["attributes"])
        return results

    def compare(self, arm: Arm, block: Block) -> SystemComparison:
        cohort = self._sample.cohort.take(self._sample.rows(*block.folds))
        baseline, treated = self.runs(self.baseline, block), self.runs(arm, block)
        strata = self._strata(block)
        return compare_uncorrected(
            baseline, treated, cohort.attributes, cohort.clusters, self._inference, strata
        )

    def _strata(self, block: Block) -> Any:
        strata = self._sample.strata
        return None if strata is None else strata[self._sample.rows(*block.folds)]
