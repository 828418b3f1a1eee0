"""False verdicts on rare failures, two peaks, ceilings and real scores, where one group is small.

    python -m eval.benchmarks.hard_calibration DATA

DATA holds iu_predictions/, whose moerad_report_scores.csv has a released system's scores by report.
Each case is saved as it ends, and a rerun skips those that were saved with as many draws.
"""

import argparse
from pathlib import Path

import pandas as pd

from genfair.fairness import Scale
from genfair.files import read_json, write_json
from testbed.calibration.hard_scores import LARGE_GROUP, MADE_UP, Scores, false_verdicts, made_up

SMALL_GROUPS = (20, 60, 200)
REAL = {
    "BERTScore": ("bertscore", Scale()),
    "BLEU": ("bleu_score", Scale()),
    "RadCliQ": ("RadCliQ-v1", Scale(lower_is_better=True, margin=0.1)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("eval/results/hard_calibration.json"))
    arguments = parser.parse_args()
    released = pd.read_csv(arguments.data / "iu_predictions/moerad_report_scores.csv")
    real = {name: Scores(released[column].to_numpy(), scale) for name, (column, scale) in REAL.items()}
    saved = read_json(arguments.out) if arguments.out.is_file() else {}
    results = saved["percent"] if saved.get("draws") == arguments.draws else {}
    for name, scores in ({name: made_up(name) for name in MADE_UP} | real).items():
        for patients in SMALL_GROUPS:
            if (case := f"{name}, {patients}:{LARGE_GROUP}") not in results:
                rates = false_verdicts(scores, patients, arguments.draws)
                results[case] = {verdict: each["percent"] for verdict, each in rates.items()}
                write_json(arguments.out, {"draws": arguments.draws, "percent": results})
            print(f"{case}: {results[case]}", flush=True)


if __name__ == "__main__":
    main()
