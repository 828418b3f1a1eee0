"""Two more views of a study's primary arms, from their scores. It writes second_look.json in its folder.

    python -m eval.studies.second_look eval/studies/openi.yaml eval/results/openi

`unseen` leaves out fold 0's validation rows, on which a recipe was chosen. They are other folds' test rows.
`findings` takes No Finding apart from the 13 other observations. It was not named beforehand.
"""

import argparse
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from genfair.auditing.cohort import inference_of
from genfair.fairness import Measure, compare_systems
from genfair.fairness.inputs import Bools
from genfair.files import write_json
from genfair.metrics.chexpert import IS_FINDING
from genfair.metrics.clinical import count_outcomes
from genfair.metrics.registry import BUILT_IN
from genfair.studies.folder import StudyFolder
from genfair.studies.plan import Job, StudyPlan
from genfair.studies.scoring import read_scores, stored_observations

Measures = Callable[[Bools, Bools], dict[str, Measure]]


def overall_f1(found: Bools, stated: Bools) -> dict[str, Measure]:
    return {"chexpert_f1": BUILT_IN["chexpert_f1"].measure(count_outcomes(found, stated))}


def findings_apart(found: Bools, stated: Bools) -> dict[str, Measure]:
    called_normal, normal = (labels[:, ~IS_FINDING].any(axis=1) for labels in (found, stated))
    return {
        "findings_f1": overall_f1(found[:, IS_FINDING], stated[:, IS_FINDING])["chexpert_f1"],
        "abnormal_called_abnormal": Measure.ratio(~normal & ~called_normal, ~normal),
        "normal_called_normal": Measure.ratio(normal & called_normal, normal),
    }


def observations(folder: StudyFolder, arm: str, seed: int) -> Bools:
    """Those of the outputs and those of the references, for every row of the sample."""
    plan, table = folder.plan, folder.sample.cohort.table
    labels = np.zeros((2, len(table), len(IS_FINDING)), bool)
    for fold in plan.folds:
        scores = read_scores(folder, Job(plan.arms[arm], fold, seed))
        labels[:, folder.sample.rows(fold)] = stored_observations(scores)
    return labels


def compared(folder: StudyFolder, measures: Measures, rows: Bools) -> dict[str, Any]:
    plan, cohort = folder.plan, folder.sample.cohort.take(rows)
    baseline, treated = (
        [measures(*observations(folder, arm, seed)[:, rows]) for seed in plan.seeds]
        for arm in (plan.settings.primary.baseline, plan.settings.primary.treated)
    )
    inference = inference_of(plan.audit)
    return asdict(compare_systems(baseline, treated, cohort.groupings, cohort.clusters, inference))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    folder = StudyFolder(given.folder, StudyPlan(given.study), "test", report_only=True)
    ids = folder.sample.cohort.table.text("id")
    unseen = ~np.isin(ids, folder.sample.splits[0]["validation"].text("id"))
    views = {
        "unseen": compared(folder, overall_f1, unseen),
        "findings": compared(folder, findings_apart, np.full(len(ids), True)),
    }
    write_json(given.folder / "second_look.json", views)


if __name__ == "__main__":
    main()
