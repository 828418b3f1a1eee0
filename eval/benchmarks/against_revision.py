"""The audit and the training step, beside those of another revision of GenFair.

    OMP_NUM_THREADS=1 python -m eval.benchmarks.against_revision 4177cef data/openi/examples.jsonl

Both sides run as commands on the same files, and take turns. The audit has the default metrics, and its time
is the whole command's CPU seconds. The steps are those of `openi/t5-small` on given candidates, and their
time is what the run logs, so keep a core free for it.
"""

import argparse
import json
import random
import subprocess
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from eval.benchmarks.audit_speed import GROUPS, run, spliced_pairs, write_predictions
from eval.benchmarks.timing import spread
from genfair.files import write_json, write_json_lines

REPOSITORY = Path(__file__).parents[2]
ROWS, REPORTS = 20_000, 64


def unpack(revision: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.run(["git", "archive", revision], cwd=REPOSITORY, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def workloads(examples: Path, scratch: Path) -> dict[str, Callable[[Path, Path], float]]:
    """Each takes a source tree and a folder to write, and returns seconds."""
    with examples.open(encoding="utf-8") as file:
        rows = list(map(json.loads, file))
    findings, references = (sorted({row[column] for row in rows}) for column in ("source", "reference"))
    predictions = write_predictions(scratch / "predictions.jsonl", spliced_pairs(findings, ROWS))
    draw, candidates = random.Random(0), scratch / "candidates.jsonl"
    write_json_lines(
        candidates, ({"id": row["id"], "candidates": draw.sample(references, 4)} for row in rows)
    )

    def audit(tree: Path, out: Path) -> float:
        return run("audit", predictions, *GROUPS, "--out", out, cwd=tree)[0]

    def steps(tree: Path, out: Path) -> float:
        limits = f"data.limit={{train: {REPORTS}, validation: 2, test: 2}}"
        keys = f"data.path={examples}", limits, f"candidates.path={candidates}", "warmup.epochs=0"
        run("train", "openi/t5-small", *keys, "training.epochs=1", "--out", out, cwd=tree)
        return sum(json.loads(line)["seconds"] for line in (out / "metrics.jsonl").read_text().splitlines())

    return {"audit": audit, "steps": steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("revision")
    parser.add_argument("examples", type=Path, help="Open-I's examples.jsonl.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("eval/results/against_revision.json"))
    arguments, results = parser.parse_args(), {}
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        trees = {"before": unpack(arguments.revision, scratch / "before"), "now": REPOSITORY}
        for name, work in workloads(arguments.examples.resolve(), scratch).items():
            seconds = defaultdict(list)
            for turn in range(arguments.rounds):
                for side, tree in trees.items():
                    seconds[side].append(work(tree, scratch / f"{name}-{side}-{turn}"))
            ratios = [now / before for before, now in zip(*seconds.values(), strict=True)]
            results[name] = {key: spread(each) for key, each in (seconds | {"ratio": ratios}).items()}
    write_json(arguments.out, {"revision": arguments.revision, **results})
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
