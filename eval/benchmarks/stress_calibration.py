"""How often a stress test passes, or fails, a model whose true figure lies exactly at the threshold.

    python -m eval.benchmarks.stress_calibration --out eval/results/stress/calibration.json

Either verdict is then false. `naive_pass` is a normal bound over the pairs, as if each were a patient.
"""

import argparse
from pathlib import Path

from genfair.files import write_json
from testbed.calibration.stress import SCENARIOS, simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--patients", type=int, nargs="+", default=[100, 500])
    parser.add_argument("--out", type=Path)
    given, found = parser.parse_args(), {}
    for name, scenario in SCENARIOS.items():
        rates = {str(patients): simulate(scenario, patients, given.runs) for patients in given.patients}
        found[name] = {"measure": scenario.measure, "threshold": scenario.truth, "by_patients": rates}
        print(name, rates, flush=True)
    if given.out:
        write_json(given.out, {"runs": given.runs, "confidence": 0.95, "scenarios": found})


if __name__ == "__main__":
    main()
