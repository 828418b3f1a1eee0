"""How much of the age gap in CheXpert F1 a reader of the source could close, over a study's folds.

    python -m eval.studies.ceiling eval/studies/openi.yaml --out eval/results/openi/ceiling.json

Each reader names observations and writes no text, so nothing holds it to the references' wording.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from genfair.auditing.cohort import inference_of
from genfair.config.audit import AuditSettings
from genfair.fairness import audit_gaps
from genfair.files import write_json
from genfair.metrics.clinical import count_outcomes
from genfair.metrics.registry import BUILT_IN
from genfair.metrics.tools import Tools
from genfair.studies.plan import StudyPlan
from genfair.studies.sample import Sample

Observations = NDArray[np.bool_]
# The chance at which the classifier states a finding. For F1, the best is near half the F1 that is reached.
THRESHOLD = 0.35


def with_no_finding(found: Observations) -> Observations:
    """No Finding is first. Support Devices, the last, does not rule it out."""
    return np.column_stack([~found[:, 1:-1].any(1), found[:, 1:]])


def classified(sample: Sample, in_source: Observations, stated: Observations) -> Observations:
    """A logistic regression for each finding, on the source's words and labels, from the fold's training."""
    table, chances = sample.cohort.table, np.zeros(stated.shape)
    words = CountVectorizer(ngram_range=(1, 2), min_df=3, binary=True).fit_transform(table.text("source"))
    features = hstack([0.3 * words, csr_array(3.0 * in_source)], format="csr")
    for fold, splits in sample.splits.items():
        train, test = np.isin(table.text("id"), splits["train"].text("id")), sample.rows(fold)
        for finding in np.flatnonzero(stated[train].any(0)):
            model = LogisticRegression(C=2, max_iter=300).fit(features[train], stated[train, finding])
            chances[test, finding] = model.predict_proba(features[test])[:, 1]
    return with_no_finding(chances > THRESHOLD)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    plan = StudyPlan(given.study)
    sample, label = Sample.read(plan, "test"), Tools(AuditSettings()).observations
    in_source, stated = (label(sample.cohort.table.text(column)) for column in ("source", "reference"))
    readers = {
        "always normal": with_no_finding(np.zeros_like(stated)),
        "the labeler on the source": in_source,
        "a classifier": classified(sample, in_source, stated),
        "an oracle among the source's findings": with_no_finding(in_source & stated),
    }
    measures = {
        name: BUILT_IN["chexpert_f1"].measure(count_outcomes(found, stated))
        for name, found in readers.items()
    }
    cohort = sample.cohort
    result = audit_gaps(measures, cohort.groupings, cohort.clusters, inference_of(plan.audit))
    write_json(given.out, asdict(result))


if __name__ == "__main__":
    main()
