"""The whole `genfair audit` command beside rouge-score's scoring alone, and its growth with the rows.

    genfair prepare openi --out data/openi
    OMP_NUM_THREADS=1 python -m eval.benchmarks.audit_speed data/openi/examples.jsonl

Times are CPU seconds. The command's include starting Python, reading the file and writing every output.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from genfair.files import read_json, write_json

ROUGE = ("rouge1", "rouge2", "rougeL")
GROUPS = ("--by", "sex", "--by", "age:40,65", "--by", "race")

Pair = tuple[str, str]


def run(*arguments: str | Path, cwd: Path | None = None) -> tuple[float, float]:
    """A command's CPU seconds, and its peak memory in MB. A source tree at `cwd` is the one that runs."""
    command = [sys.executable, "-m", "genfair", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=cwd) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def write_predictions(path: Path, pairs: Iterable[Pair]) -> Path:
    """The attributes are made up. A patient has two studies."""
    draw = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for row, (prediction, reference) in enumerate(pairs):
            if row % 2 == 0:
                patient = {
                    "patient_id": f"p{row // 2}",
                    "sex": draw.choice("FM"),
                    "age": draw.randint(18, 90),
                    "race": draw.choice("ABCDE"),
                }
            record = {"id": f"s{row}", "prediction": prediction, "reference": reference, **patient}
            file.write(json.dumps(record) + "\n")
    return path


def distinct_pairs(findings: list[str], count: int) -> list[Pair]:
    places = random.Random(0).sample(range(len(findings) ** 2), count)
    return [(findings[place // len(findings)], findings[place % len(findings)]) for place in places]


def distinct_findings(examples: Path) -> list[str]:
    with examples.open(encoding="utf-8") as file:
        return sorted({json.loads(line)["source"] for line in file})


def spliced_pairs(findings: list[str], count: int) -> Iterator[Pair]:
    """Each text is half of one report and half of another, so that few repeat and caching them is no help."""
    draw, sentences = random.Random(0), [text.split(". ") for text in findings]

    def text() -> str:
        first, second = draw.choices(sentences, k=2)
        return ". ".join(first[: (len(first) + 1) // 2] + second[len(second) // 2 :])

    return ((text(), text()) for _ in range(count))


def growth(findings: list[str], rows: int, scratch: Path) -> dict[str, float]:
    """All six metrics. The time of a tiny audit is taken off, or start-up would flatter the ratio."""

    def audit(count: int) -> tuple[float, float]:
        path = write_predictions(scratch / "growth.jsonl", spliced_pairs(findings, count))
        return run("audit", path, *GROUPS, "--out", scratch / "growth")

    (start_up, _), (small, _), (large, peak) = map(audit, (10, rows // 10, rows))
    return {
        "rows": rows,
        "seconds": large,
        "peak_mb": peak,
        "seconds_for_a_tenth": small,
        "start_up_seconds": start_up,
        "ratio": large / small,
        "ratio_without_start_up": (large - start_up) / (small - start_up),
    }


def beside_rouge_score(findings: list[str], count: int, scratch: Path) -> dict[str, float]:
    pairs = distinct_pairs(findings, count)
    path = write_predictions(scratch / "pairs.jsonl", pairs)
    own, _ = run("audit", path, *GROUPS, *(f"--metric={kind}" for kind in ROUGE), "--out", scratch / "pairs")

    from rouge_score.rouge_scorer import RougeScorer  # Late: a child's peak memory starts at its parent's.

    scorer, start = RougeScorer(ROUGE, use_stemmer=True), time.process_time()
    scores = [scorer.score(reference, prediction) for prediction, reference in pairs]
    peer = time.process_time() - start
    for kind, mean in read_json(scratch / "pairs" / "audit.json")["overall"].items():
        if abs(mean - sum(each[kind].fmeasure for each in scores) / count) > 1e-9:
            raise SystemExit(f"The audit's {kind} is not rouge-score's.")
    return {"pairs": count, "audit_seconds": own, "rouge_score_seconds": peer, "speedup": peer / own}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("examples", type=Path, help="Open-I's examples.jsonl.")
    parser.add_argument("--pairs", type=int, default=40_000)
    parser.add_argument("--rows", type=int, default=250_000)
    parser.add_argument("--out", type=Path, default=Path("eval/results/audit_speed.json"))
    arguments = parser.parse_args()
    findings = distinct_findings(arguments.examples)
    with TemporaryDirectory() as scratch:
        parts = {
            "help": {"seconds": sorted(run("--help")[0] for _ in range(5))[2]},
            "growth": growth(findings, arguments.rows, Path(scratch)),
            "beside_rouge_score": beside_rouge_score(findings, arguments.pairs, Path(scratch)),
        }
    results = {part: {name: round(value, 2) for name, value in each.items()} for part, each in parts.items()}
    write_json(arguments.out, results)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
