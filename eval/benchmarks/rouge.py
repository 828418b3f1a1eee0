"""GenFair's ROUGE beside rouge-score, on distinct pairs of Open-I's findings. Times are CPU seconds.

python -m eval.benchmarks.rouge OPENI_FOLDER
"""

import argparse
import random
import time
import tracemalloc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from genfair.data.datasets.openi import read_reports
from genfair.files import write_json
from genfair.metrics.rouge import rouge_scores

DEFAULT_KINDS = ["rouge1", "rouge2", "rougeL"]
T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def draw_pairs(texts: Sequence[str], count: int) -> tuple[list[str], list[str]]:
    """A number at the end makes every text distinct, so none is tokenised once for several pairs."""
    cells = random.Random(0).sample(range(len(texts) ** 2), count)
    predictions = [f"{texts[cell // len(texts)]} {row % 997} {row // 997}" for row, cell in enumerate(cells)]
    references = [f"{texts[cell % len(texts)]} {row // 991} {row % 991}" for row, cell in enumerate(cells)]
    return predictions, references


def side_by_side(predictions: list[str], references: list[str], kinds: list[str]) -> dict[str, Any]:
    from rouge_score.rouge_scorer import RougeScorer

    scorer = RougeScorer(kinds, use_stemmer=True)
    ours, our_seconds = timed(lambda: rouge_scores(predictions, references, kinds))
    theirs, their_seconds = timed(lambda: list(map(scorer.score, references, predictions)))
    return {
        "pairs": len(predictions),
        "kinds": kinds,
        "seconds": {"genfair": round(our_seconds, 2), "rouge_score": round(their_seconds, 2)},
        "times_faster": round(their_seconds / our_seconds, 1),
        "equal": all(ours[kind].tolist() == [row[kind].fmeasure for row in theirs] for kind in kinds),
    }


def at_scale(predictions: list[str], references: list[str]) -> dict[str, Any]:
    _, seconds = timed(lambda: rouge_scores(predictions, references, DEFAULT_KINDS))
    tracemalloc.start()
    rouge_scores(predictions, references, DEFAULT_KINDS)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {"pairs": len(predictions), "seconds": round(seconds, 2), "peak_megabytes": round(peak / 1e6)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("openi", type=Path, help="holds NLMCXR_reports.tgz")
    parser.add_argument("--out", type=Path, default=Path("eval/results/rouge.json"))
    arguments = parser.parse_args()

    findings = sorted({report.findings for report in read_reports(arguments.openi)} - {""})
    in_lines = [text.replace(". ", ".\n") for text in findings]
    _, first_call = timed(lambda: rouge_scores(["effusions"], ["effusion"], DEFAULT_KINDS))
    result = {
        "seconds_importing_nltk": round(first_call, 2),
        "default_kinds": side_by_side(*draw_pairs(findings, 40_000), DEFAULT_KINDS),
        "a_sentence_a_line": side_by_side(*draw_pairs(in_lines, 4_000), ["rougeLsum"]),
        "scale": at_scale(*draw_pairs(findings, 250_000)),
    }
    write_json(arguments.out, result)
    print(*(f"{name}: {value}" for name, value in result.items()), sep="\n")


if __name__ == "__main__":
    main()
