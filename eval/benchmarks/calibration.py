"""False alarms, coverage and power of GenFair's statistics on made-up data whose truth is known.

    python -m eval.benchmarks.calibration

Each case is saved as it ends, and a rerun skips the cases already saved with the same settings.
"""

import argparse
import math
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from scipy import special

from eval.benchmarks.calibration_draws import ALPHA, CASES, Draw
from eval.benchmarks.calibration_peers import fairlearn_alarms, mann_whitney
from genfair.files import read_json, write_json

MOST_FALSE_ALARMS, LEAST_COVERAGE, MOST_POWER_LOST = 6.5, 93.0, 15.0
FAIRLEARN_RESAMPLES = 20
MANN_WHITNEY_TESTS = 4000  # A case with many pairs of groups gets fewer draws.


def draws_of(case: str, count: int, seed: int) -> Iterator[Draw]:
    """A draw depends on its case, its number and the seed, so a short run is a prefix of a long one."""
    for index in range(count):
        yield CASES[case](np.random.default_rng([seed, zlib.crc32(case.encode()), index]))


def rate(outcomes: Sequence[bool]) -> dict[str, float]:
    share, count = float(np.mean(outcomes)), len(outcomes)
    error = math.sqrt(share * (1 - share) / count)
    return {"percent": round(100 * share, 2), "error": round(100 * error, 2), "draws": count}


def peer_outcomes(draw: Draw, index: int, fairlearn_draws: int) -> dict[str, bool]:
    outcomes = {}
    tests = sum(math.comb(len(groups.names), 2) for _, groups in draw.null)
    if draw.null and index < MANN_WHITNEY_TESTS // tests:
        outcomes["mann_whitney"] = min(mann_whitney(*each) for each in draw.null) * len(draw.null) < ALPHA
    if len(draw.null) == 1 and index < fairlearn_draws:
        alarms = fairlearn_alarms(*draw.null[0], FAIRLEARN_RESAMPLES, seed=index)
        outcomes["fairlearn_difference"], outcomes["fairlearn_by_group"] = alarms
    return outcomes


def run_case(
    case: str, draws: int, seed: int, fairlearn_draws: int | None = None
) -> dict[str, dict[str, float]]:
    """The rate of each outcome. The peers run only if `fairlearn_draws` is given."""
    outcomes, gaps = defaultdict(list), defaultdict(list)
    for index, draw in enumerate(draws_of(case, draws, seed)):
        peers = {} if fairlearn_draws is None else peer_outcomes(draw, index, fairlearn_draws)
        for name, outcome in (draw.outcomes | peers).items():
            outcomes[name].append(outcome)
        for name, gap in draw.gaps.items():
            gaps[name].append(gap)
    for name, estimates in gaps.items():
        threshold = special.ndtri(1 - ALPHA / 2) * np.nanstd(estimates)
        outcomes[f"known_variance_power_{name}"] = list(np.abs(estimates) > threshold)
    return {name: rate(each) for name, each in outcomes.items()}


def missed_targets(rates: dict[str, dict[str, float]]) -> list[str]:
    percent = {name: each["percent"] for name, each in rates.items()}
    return [
        name
        for name, value in percent.items()
        if (name == "false_alarms" and value > MOST_FALSE_ALARMS)
        or (name.startswith("coverage") and value < LEAST_COVERAGE)
        or value < percent.get(f"known_variance_{name}", 0) - MOST_POWER_LOST
    ]


def saved_cases(path: Path, settings: dict[str, int]) -> dict[str, Any]:
    saved = read_json(path) if path.exists() else {}
    return dict(saved["cases"]) if saved.get("settings") == settings else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help="Default: all. Several runs may share one --out.")
    parser.add_argument("--out", type=Path, default=Path("eval/results/calibration.json"))
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--fairlearn-draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    settings = {name: getattr(arguments, name) for name in ("draws", "fairlearn_draws", "seed")}
    settings["fairlearn_resamples"] = FAIRLEARN_RESAMPLES
    for case in arguments.cases or CASES:
        if case not in saved_cases(arguments.out, settings):
            start = time.process_time()
            rates = run_case(case, arguments.draws, arguments.seed, arguments.fairlearn_draws)
            seconds = round(time.process_time() - start, 1)
            with FileLock(Path(tempfile.gettempdir()) / "genfair-calibration.lock"):
                cases = saved_cases(arguments.out, settings)
                cases[case] = {"rates": rates, "missed": missed_targets(rates), "cpu_seconds": seconds}
                in_order = {name: cases[name] for name in CASES if name in cases}
                write_json(arguments.out, {"settings": settings, "cases": in_order})
        result = saved_cases(arguments.out, settings)[case]
        figures = ", ".join(f"{name} {each['percent']:.1f}" for name, each in result["rates"].items())
        print(f"{case}: {figures}. Missed: {', '.join(result['missed']) or 'none'}", flush=True)


if __name__ == "__main__":
    main()
