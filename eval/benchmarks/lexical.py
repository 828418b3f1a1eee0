"""The whole `genfair audit` command with every lexical metric, beside pycocoevalcap's scoring alone.

    OMP_NUM_THREADS=1 python -m eval.benchmarks.lexical data/openi/examples.jsonl DATA

DATA holds iu_predictions/ and openi/, on whose released outputs the scores are compared first. Times are CPU
seconds. The audit has BLEU-1 to -4, CIDEr, the four ROUGEs and term F1 over three attributes, and its time
includes starting Python, the statistics and writing every output. The peer has BLEU-1 to -4, CIDEr and
ROUGE-L, on text that is already tokenised.
"""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

import genfair
from eval.benchmarks.audit_speed import (
    GROUPS,
    ROUGE,
    Pair,
    distinct_findings,
    run,
    spliced_pairs,
    write_predictions,
)
from genfair.data.outputs import read_answers
from genfair.data.tables import read_table
from genfair.files import read_json, write_json
from genfair.metrics.ngrams import split_punctuation
from testbed.released_outputs import released_tables

SHARED = ("bleu1", "bleu2", "bleu3", "bleu4", "cider")


def spaced(text: str) -> str:
    return " ".join(token for word in text.lower().split() for token in split_punctuation(word))


def peer_scores(pairs: Sequence[Pair]) -> tuple[list[float], dict[str, float]]:
    """Its scores in the order of SHARED, and the seconds of each scorer."""
    outputs, references = ({row: [pair[side]] for row, pair in enumerate(pairs)} for side in (0, 1))
    scorers = {
        "bleu": lambda: Bleu(4).compute_score(references, outputs, verbose=0),
        "cider": lambda: Cider().compute_score(references, outputs),
        "rouge_l": lambda: Rouge().compute_score(references, outputs),
    }
    scores, seconds = {}, {}
    for name, scorer in scorers.items():
        start = time.process_time()
        scores[name] = scorer()[0]
        seconds[name] = time.process_time() - start
    return [*scores["bleu"], scores["cider"]], seconds


def difference(audit: Path, theirs: Sequence[float]) -> float:
    ours = read_json(audit / "audit.json")["overall"]
    return max(abs(ours[name] - score) for name, score in zip(SHARED, theirs, strict=True))


def on_released_outputs(data: Path, scratch: Path) -> dict[str, float]:
    largest = {}
    for system, table in released_tables(data).items():
        # An audit takes reasoning off an output, and the peer must score the same text.
        table["prediction"] = read_answers(read_table(table), "prediction")
        genfair.audit(table, metric=SHARED).save(scratch / system)
        pairs = list(zip(table.prediction.map(spaced), table.reference.map(spaced), strict=True))
        largest[system] = difference(scratch / system, peer_scores(pairs)[0])
    return largest


def speed(findings: list[str], count: int, scratch: Path) -> dict[str, float]:
    pairs = [(spaced(output), spaced(reference)) for output, reference in spliced_pairs(findings, count)]
    metrics = [f"--metric={name}" for name in (*SHARED, *ROUGE, "rougeLsum", "term_f1")]
    path = write_predictions(scratch / "pairs.jsonl", pairs)
    own, _ = run("audit", path, *GROUPS, *metrics, "--out", scratch / "pairs")
    theirs, seconds = peer_scores(pairs)
    return {
        "audit_seconds": own,
        "peer_seconds": sum(seconds.values()),
        "peer_seconds_without_rouge": seconds["bleu"] + seconds["cider"],
        "speedup": sum(seconds.values()) / own,
        "largest_difference": difference(scratch / "pairs", theirs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("examples", type=Path, help="Open-I's examples.jsonl.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--pairs", type=int, nargs="+", default=[4000, 40_000])
    parser.add_argument("--out", type=Path, default=Path("eval/results/lexical.json"))
    arguments = parser.parse_args()
    findings = distinct_findings(arguments.examples)
    with TemporaryDirectory() as scratch:
        results = {
            "largest_difference_on_released_outputs": on_released_outputs(arguments.data, Path(scratch)),
            "speed_by_pairs": {count: speed(findings, count, Path(scratch)) for count in arguments.pairs},
        }
    write_json(arguments.out, results)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
