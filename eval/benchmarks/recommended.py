"""What the recommended method costs beside a plain run, and its memory by the number of samples.

    OMP_NUM_THREADS=1 python -m eval.benchmarks.recommended vaers/small --work runs/cost --out cost.json

Both runs are whole `genfair train` commands, from starting Python to the audit, and run at the same time.
The plain one is the tuned baseline of eval/studies/vaers.yaml. No stage may be in the cache yet.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from eval.benchmarks.audit_speed import run
from genfair.config.loading import load_recipe
from genfair.config.study import StudySettings
from genfair.data.tables import read_table, write_table
from genfair.files import read_json, write_json

STUDY = Path(__file__).parents[1] / "studies/vaers.yaml"
SAMPLES, ROWS = (8, 32, 128, 256), 256


def train(recipe: str, overrides: list[str], out: Path, cache: Path) -> dict[str, Any]:
    seconds, megabytes = run("train", recipe, *overrides, "--out", out, "--cache", cache)
    stages = {path.stem: round(read_json(path)["seconds"]) for path in sorted(out.glob("stages/*.json"))}
    return {"cpu_seconds": round(seconds), "peak_mb": round(megabytes), "wall_seconds_by_stage": stages}


def memory_by_samples(recipe: str, model: Path, work: Path) -> dict[int, dict[str, int]]:
    write_table(read_table(load_recipe(recipe).data.path).frame.head(ROWS), rows := work / "rows.jsonl")
    measured = {
        samples: run("predict", model, rows, "--consensus", str(samples), "--out", work / f"{samples}.jsonl")
        for samples in SAMPLES
    }
    return {n: {"cpu_seconds": round(seconds), "peak_mb": round(mb)} for n, (seconds, mb) in measured.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("overrides", nargs="*", help="for both runs, as KEY=VALUE")
    parser.add_argument("--work", type=Path, required=True, help="a new folder for the runs")
    parser.add_argument("--cache", type=Path, help="where to leave their stages, for a study to use")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    plain = [f"{key}={value}" for key, value in StudySettings.read(STUDY).arms["ce"].overrides.items()]
    sides, cache = {"plain": plain, "recommended": []}, args.cache or args.work / "cache"
    with ThreadPoolExecutor(len(sides)) as pool:
        running = {
            name: pool.submit(train, args.recipe, [*args.overrides, *own], args.work / name, cache)
            for name, own in sides.items()
        }
    result: dict[str, Any] = {name: future.result() for name, future in running.items()}
    result["ratio"] = round(result["recommended"]["cpu_seconds"] / result["plain"]["cpu_seconds"], 2)
    result["by_samples"] = memory_by_samples(args.recipe, args.work / "recommended", args.work)
    write_json(args.out, {"recipe": args.recipe, "overrides": args.overrides, **result})


if __name__ == "__main__":
    main()
