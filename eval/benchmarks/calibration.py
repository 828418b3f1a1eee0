"""False alarms, coverage and power of GenFair's statistics on made-up data whose truth is known.

    python -m eval.benchmarks.calibration

Each case is saved as it ends, and a rerun skips the cases already saved with the same settings.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock

from genfair.files import read_json, write_json
from testbed.calibration.draws import CASES
from testbed.calibration.rates import FAIRLEARN_RESAMPLES, missed_targets, run_case, run_fairlearn


def saved_cases(path: Path, settings: dict[str, int]) -> dict[str, Any]:
    saved = read_json(path) if path.exists() else {}
    return dict(saved["cases"]) if saved.get("settings") == settings else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help="Default: all. Several runs may share one --out.")
    parser.add_argument("--out", type=Path, default=Path("eval/results/calibration.json"))
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--fairlearn-draws", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    settings = {"draws": arguments.draws, "seed": arguments.seed, "fairlearn_resamples": FAIRLEARN_RESAMPLES}
    for case in arguments.cases or CASES:
        result = saved_cases(arguments.out, settings).get(case)
        if result is None:
            rates = run_case(case, arguments.draws, arguments.seed, with_mann_whitney=True)
            result = {"rates": rates, "missed": missed_targets(rates)}
        if result["rates"].get("fairlearn_difference", {}).get("draws") != arguments.fairlearn_draws:
            result["rates"] |= run_fairlearn(case, arguments.fairlearn_draws, arguments.seed)
        with FileLock(Path(tempfile.gettempdir()) / "genfair-calibration.lock"):
            cases = saved_cases(arguments.out, settings) | {case: result}
            in_order = {name: cases[name] for name in CASES if name in cases}
            write_json(arguments.out, {"settings": settings, "cases": in_order})
        figures = ", ".join(f"{name} {each['percent']:.1f}" for name, each in result["rates"].items())
        print(f"{case}: {figures}. Missed: {', '.join(result['missed']) or 'none'}", flush=True)


if __name__ == "__main__":
    main()
