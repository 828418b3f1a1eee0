"""Does training on typos lessen the flips that typos cause, in patients whom training never saw?

    python -m eval.benchmarks.stress_typos WARM_MODEL DATA [key=value...] --work runs/typos --out FILE

A warm Open-I summariser goes on for the same steps with and without `training.augment`. Both arms then meet
the same typos in the test split, which must be that of the warm-up: repeat its `data.fold`, if it had one.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import genfair
from genfair.config.loading import parse_overrides
from genfair.data.tables import read_table
from genfair.files import write_json
from genfair.metrics.chexpert import IS_FINDING, load_labeler, positives

TYPOS = {"name": "typos", "rate": 0.15}
SPEC = [
    {"name": measure, "perturbation": TYPOS, "measure": measure, "threshold": 0.05}
    for measure in ("finding_flips_per_case", "output_change", "score_drop")
]


def run_arm(given: argparse.Namespace, name: str, augment: list[Any]) -> tuple[dict[str, Any], pd.DataFrame]:
    """An arm's figures, and each case's value of each measure."""
    overrides = {"model.name": given.model, "data.path": given.data, "warmup.epochs": 0}
    overrides |= {"data.limit": {"train": given.train, "validation": 8, "test": 8}}
    overrides |= {"objective.method": "ce", "training.augment": augment}
    overrides |= parse_overrides(given.overrides)
    run = given.work / name
    genfair.train("openi/t5-small", run, overrides=overrides)
    result = genfair.stress(run, given.data, SPEC, run / "stress", limit=given.test, keep_texts=True)
    found, pairs = result.to_dict(), result.pairs
    originals = pairs.drop_duplicates("id")["prediction_before"].tolist()
    stated = positives(load_labeler("rules", None).label(originals), "positive")[:, IS_FINDING]
    keys = ("verdict", "estimate", "bounds", "patients", "left_out", "figures")
    figures = {test["name"]: {key: test[key] for key in keys} for test in found["tests"]}
    # A model that writes one thing for everyone never flips, so these two stand beside the flips.
    figures |= {"share_with_a_finding": stated.any(axis=1).mean(), "distinct_outputs": len(set(originals))}
    figures["seen_in_training"] = found["provenance"]["overlap"]
    return figures, pairs.pivot(index="id", columns="test", values="value")


def change(differences: pd.Series) -> dict[str, Any]:
    """The mean over patients, with a 95% interval from resampling them."""
    interval = stats.bootstrap([differences.to_numpy()], np.mean, method="percentile", random_state=0)
    return {"change": differences.mean(), "ci": [float(end) for end in interval.confidence_interval]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("overrides", nargs="*", help="of the recipe openi/t5-small")
    parser.add_argument("--train", type=int, default=480, help="reports to train on, once")
    parser.add_argument("--test", type=int, default=400, help="reports to stress")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    plain, before = run_arm(given, "plain", [])
    augmented, after = run_arm(given, "augmented", [TYPOS])
    table = read_table(given.data)
    patients = dict(zip(table.text("id"), table.text("patient_id"), strict=True))
    differences = (after - before).groupby(patients).mean()
    found = {"train": given.train, "perturbation": TYPOS, "plain": plain, "augmented": augmented}
    found["augmented_less_plain"] = {name: change(own) for name, own in differences.items()}
    write_json(given.out, found)
    print(found)


if __name__ == "__main__":
    main()
