"""The speed of GenFair's statistics beside fairlearn's bootstrap, and their growth with the rows.

    OMP_NUM_THREADS=1 python -m eval.benchmarks.resampling

The scores are made up, since their values do not affect the cost. Every row is its own patient.
"""

import argparse
import resource
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np

from genfair.fairness import Groups, Inference, Measure, audit_gaps
from genfair.files import write_json

GROUPS = {"sex": 2, "age": 3, "race": 5}
RESAMPLES = Inference().resamples


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def made_up(rows: int) -> tuple[dict[str, Measure], dict[str, Groups]]:
    """Three means and three ratios, as in the default audit, and three attributes."""
    random = np.random.default_rng(0)
    measures = {f"mean{index}": Measure.mean(random.beta(2, 4, rows)) for index in range(3)}
    for index, counts in enumerate(random.poisson(1, (3, rows))):
        measures[f"ratio{index}"] = Measure.ratio(random.binomial(counts, 0.5), counts)
    attributes = {
        name: Groups(
            tuple(map(str, range(count))), np.eye(count, dtype=bool)[random.integers(count, size=rows)]
        )
        for name, count in GROUPS.items()
    }
    return measures, attributes


def audit_seconds(measures: dict[str, Measure], attributes: dict[str, Groups], repeats: int) -> float:
    clusters = np.arange(len(attributes["sex"].members))
    return cpu_seconds(lambda: audit_gaps(measures, attributes, clusters, Inference()), repeats)


def growth(rows: int) -> dict[str, float]:
    small, large = (audit_seconds(*made_up(count), repeats=1) for count in (rows // 10, rows))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {
        "rows": rows,
        "seconds": large,
        "seconds_for_a_tenth": small,
        "ratio": large / small,
        "peak_mb": peak,
    }


def beside_fairlearn(rows: int, peer_resamples: int) -> dict[str, float]:
    """Three means over three attributes. GenFair's whole audit is timed, but only fairlearn's resampling."""
    from fairlearn.metrics import MetricFrame, mean_prediction  # Late, to stay out of the peak memory.

    measures, attributes = made_up(rows)
    means = {name: measure for name, measure in measures.items() if not measure.pooled}

    def frames(resamples: int | None) -> None:
        for groups, measure in product(attributes.values(), means.values()):
            MetricFrame(
                metrics=mean_prediction,
                y_true=np.zeros(rows),
                y_pred=measure.numerator,
                sensitive_features=groups.members.argmax(axis=1),
                n_boot=resamples,
                ci_quantiles=[0.025, 0.975] if resamples else None,
                random_state=0,
            )

    measured = cpu_seconds(lambda: frames(peer_resamples)) - cpu_seconds(lambda: frames(None))
    peer, own = measured * RESAMPLES / peer_resamples, audit_seconds(means, attributes, repeats=3)
    return {
        "rows": rows,
        "resamples": RESAMPLES,
        "genfair_seconds": own,
        "fairlearn_resamples_run": peer_resamples,
        "fairlearn_seconds_measured": measured,
        "fairlearn_seconds_scaled": peer,
        "speedup": peer / own,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("eval/results/resampling.json"))
    parser.add_argument("--fairlearn-resamples", type=int, default=20, help="Its time is scaled to 2,000.")
    arguments = parser.parse_args()
    parts = {
        "growth": growth(250_000),
        "beside_fairlearn": beside_fairlearn(40_000, arguments.fairlearn_resamples),
    }
    results = {part: {name: round(value, 2) for name, value in each.items()} for part, each in parts.items()}
    write_json(arguments.out, results)
    print(results)


if __name__ == "__main__":
    main()
