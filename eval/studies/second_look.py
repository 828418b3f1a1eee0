"""A study's primary comparison without fold 0's validation rows, on which its recipe was chosen.

    python -m eval.studies.unseen eval/studies/openi.yaml eval/results/openi

Those rows are test rows of the other folds. It writes unseen.json in the study's folder.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np

from genfair.fairness import compare_systems
from genfair.files import write_json
from genfair.workflows.auditing.cohort import inference_of
from genfair.workflows.study.analysis import Analysis, Block
from genfair.workflows.study.folder import StudyFolder
from genfair.workflows.study.plan import Plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    plan = Plan(given.study)
    folder, primary = StudyFolder(given.folder, plan, "test", report_only=True), plan.settings.primary
    seen = folder.examples.splits[0]["validation"].text("id")
    unseen = ~np.isin(folder.sample.cohort.table.text("id"), seen)
    analysis, block = Analysis(folder, plan.jobs), Block(plan.folds, plan.seeds)
    baseline, treated = (
        [{primary.metric: run[primary.metric].take(np.flatnonzero(unseen))} for run in runs]
        for runs in (analysis.runs(plan.arms[name], block) for name in (primary.baseline, primary.treated))
    )
    cohort = folder.sample.cohort.take(unseen)
    result = compare_systems(baseline, treated, cohort.attributes, cohort.clusters, inference_of(plan.audit))
    write_json(given.folder / "unseen.json", asdict(result))


if __name__ == "__main__":
    main()
