"""Peak memory against the number of candidates, time against the number of examples, and a run's stages.

    python -m eval.benchmarks.scaling RUN [RUN...] --precision bf16 --out eval/results/scaling.json

Memory is a fresh process's peak resident size over a selective epoch. Samples often coincide, so an example's
own candidates are filled up with other examples', until it has so many distinct ones of distinct quality.

Time is that of sampling candidates and of a selective epoch with its set-up, for some reports and for ten
copies of them. The stages' seconds are those that RUN recorded, in its own precision and threads.
"""

import itertools
import random
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from eval.benchmarks.finished_run import Run, in_fresh_process, measure_runs, parser_of, typical
from eval.benchmarks.timing import Seconds, show, spread, summarise, timed
from genfair.files import read_json
from genfair.models.protocol import Encoded
from genfair.training.candidates import sample_candidates
from genfair.training.decoding import Decoding
from genfair.training.faults import Signals
from genfair.training.loop import Loop, Plan
from genfair.training.ranks import Ranks
from genfair.training.step import Example

FEW, MANY, COPIES = 2, 16, 10


def with_candidates(example: Example, spare: list[Encoded], count: int) -> Example:
    others = random.Random(example.id).sample(spare, len(spare))
    distinct = dict.fromkeys((*example.candidates, *others))
    if len(distinct) < count:
        raise SystemExit(f"The run has only {len(distinct)} distinct candidates in all.")
    candidates = tuple(itertools.islice(distinct, count))
    return replace(example, candidates=candidates, quality=tuple(1 - rank / count for rank in range(count)))


def train(run: Run, model: Any, ranks: Ranks, examples: list[Example]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan("train", run.recipe.objective, run.recipe.training, Path(scratch))
        Loop(model, examples, plan, ranks).run(lambda _: None)


def peak_bytes(run: Run, examples: list[Example]) -> int:
    ranks = Ranks(run.recipe.training.precision)
    train(run, run.load(ranks), ranks, examples)
    return ranks.peak_memory()


def time_stages(run: Run, examples: list[Example]) -> dict[str, Seconds]:
    ranks = Ranks(run.recipe.training.precision)
    model, sources = run.load(ranks), {one.id: one.source for one in examples}
    decoding = Decoding(model, run.recipe.generation, ranks, Signals())
    # The first calls are slow, which would flatter the ratio.
    sample_candidates(model, decoding, {"first": examples[0].source}, run.recipe, None)
    sampling, _ = timed(sample_candidates, model, decoding, sources, run.recipe, None)
    train(run, model, ranks, examples[:1])
    return {"candidates": sampling, "training": timed(train, run, model, ranks, examples)[0]}


def recorded_stages(folder: Path) -> dict[str, Any]:
    stages = {}
    for path in sorted(folder.glob("stages/*.json"), key=lambda path: path.stat().st_mtime):
        record = read_json(path)
        stages[path.stem] = {"seconds": record["seconds"], "threads": record["hardware"]["threads"]}
        if steps := record.get("records"):
            stages[path.stem] |= {"steps": len(steps), "in_steps": sum(one["seconds"] for one in steps)}
    run = read_json(folder / "run.json")
    return {"rows": run["rows"], "precision": run["recipe"]["training"]["precision"], "stages": stages}


def measure(run: Run, reports: int, rounds: int) -> dict[str, Any]:
    everyone = run.examples()
    examples = typical(everyone, lambda one: one.source.size + one.reference.size, reports)
    spare = list(dict.fromkeys(text for one in everyone for text in one.candidates))
    copies = [replace(one, id=f"{one.id}/{copy}") for copy in range(COPIES) for one in examples]
    peaks: dict[int, list[int]] = {FEW: [], MANY: []}
    times: dict[str, list[dict[str, Seconds]]] = {"once": [], "ten_times": []}
    for _ in range(rounds):
        for count, found in peaks.items():
            filled = [with_candidates(one, spare, count) for one in examples]
            found.append(in_fresh_process(peak_bytes, run, filled))
        for name, own in zip(times, (examples, copies), strict=True):
            times[name].append(in_fresh_process(time_stages, run, own))
    memory = {f"{count}_candidates": spread(found) for count, found in peaks.items()}
    memory["ratio"] = spread([many / few for few, many in zip(*peaks.values(), strict=True)])
    results = {"peak_bytes": memory, "whole_run": recorded_stages(run.folder)}
    print(*(f"  {name}: {found}" for name, found in results.items()), sep="\n")
    for stage in ("candidates", "training"):
        print(f" {stage}")
        results[stage] = summarise({name: [one[stage] for one in own] for name, own in times.items()}, "once")
        show(results[stage], "wall", "cpu")
    return results


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--reports", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    measure_runs(lambda run: measure(run, given.reports, given.rounds), given)


if __name__ == "__main__":
    main()
