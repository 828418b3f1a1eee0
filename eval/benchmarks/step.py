"""Time an epoch of GenFair's loop beside transformers' `Seq2SeqTrainer`, and beside the plain selective loss.

    python -m eval.benchmarks.step RUN [RUN...] --precision bf16 --out eval/results/step.json

    selective, ce    GenFair's loop
    trainer          the trainer's padded cross-entropy, on the same batches
    trainer_grouped  the same, on batches of its length-grouped sampler
    plain_selective  BRIO's form in that trainer. A decoder-only model repeats its prompt for each candidate

All have the same warm weights, tokens, dropout, batch size, clipping and fused AdamW. They take turns, each
in a fresh process, and the peers run without any of GenFair's kernels.

A short epoch is made of whole batches of a full one, at evenly spaced ranks of their padded size: grouping
within a small subset would save the trainer little padding. One more step goes first, and is not timed.
"""

import tempfile
from pathlib import Path
from typing import Any

import torch

from eval.benchmarks import peers
from eval.benchmarks.arithmetic import Call, multiply_rate, useful_operations
from eval.benchmarks.finished_run import Run, in_fresh_process, measure_runs, parser_of, typical
from eval.benchmarks.timing import Seconds, show, spread, summarise
from genfair.distributed.ranks import Ranks
from genfair.training.loop import Loop, StagePlan, batches
from genfair.training.objectives import Objective
from genfair.training.step import Example

OURS = ("selective", "ce")
CONTENDERS = (*OURS, "trainer", "trainer_grouped", "plain_selective")
Batches = list[list[Example]]


def our_epoch(run: Run, examples: list[Example], method: str, seed: int) -> tuple[list[Seconds], int]:
    """The time at which each step ended, and the useful operations of all but the first."""
    ranks, ends, calls = Ranks(run.recipe.training.precision), [], [[]]
    model = run.load(ranks)
    model.register_forward_pre_hook(
        lambda _, given: calls[-1].append(Call(torch.is_grad_enabled(), *given[:2]))
    )

    def on_step(_: Any) -> None:
        ends.append(Seconds.now())
        calls.append([])

    objective = run.recipe.objective.model_copy(update={"method": method})
    training = run.recipe.training.model_copy(update={"seed": seed})
    with tempfile.TemporaryDirectory() as scratch:
        Loop(model, examples, StagePlan("train", objective, training, Path(scratch)), ranks).run(on_step)
    return ends, sum(useful_operations(model.network, step) for step in calls[1:])


def padded_tokens(batch: list[Example]) -> int:
    return len(batch) * (max(one.source.size for one in batch) + max(one.reference.size for one in batch))


def short_epoch(full: Batches, steps: int) -> Batches:
    # Batches keep their order, so that GenFair's own shuffle of these examples forms them again.
    first, *rest = (batch for batch in full if len(batch) == len(full[0]))
    return [first, *typical(rest, padded_tokens, steps)]


def count_tokens(timed_batches: Batches) -> dict[str, float]:
    examples = [one for batch in timed_batches for one in batch]
    return {
        "reports": len(examples),
        "real_tokens": sum(one.source.size + one.reference.size for one in examples),
        "padded_tokens": sum(map(padded_tokens, timed_batches)),
        "distinct_candidates": sum(len(one.candidates) for one in examples) / len(examples),
    }


def measure(run: Run, names: list[str], reports: int, rounds: int, plain_rounds: int) -> dict[str, Any]:
    examples, training = run.examples(), run.recipe.training
    steps, has_encoder = -(-reports // training.batch_size), run.load(None).network.config.is_encoder_decoder
    seconds: dict[str, list[Seconds]] = {name: [] for name in names}
    useful: dict[str, list[int]] = {name: [] for name in names if name in OURS}
    tokens, rates = [], []
    for seed in range(rounds):
        shuffled = batches(examples, Objective(), training.model_copy(update={"seed": seed}), "train")
        usual = short_epoch(list(shuffled), steps)
        grouped = short_epoch(peers.grouped_epoch(examples, training.batch_size, has_encoder, seed), steps)
        tokens.append({"shuffled": count_tokens(usual[1:]), "grouped": count_tokens(grouped[1:])})
        rates.append(multiply_rate(training.precision))
        for name in names[:: -1 if seed % 2 else 1]:
            if name in OURS:
                subset = [one for batch in usual for one in batch]
                ends, operations = in_fresh_process(our_epoch, run, subset, name, seed)
                useful[name].append(operations)
            elif name != "plain_selective" or seed < plain_rounds:
                own = grouped if name == "trainer_grouped" else usual
                ends = in_fresh_process(peers.train, run, own, name == "plain_selective")
            else:
                continue
            seconds[name].append(ends[-1].since(ends[0]))
            print(f"  round {seed + 1}: {name} {seconds[name][-1].cpu:.2f} CPU s", flush=True)
    epoch = summarise(seconds, *useful)
    show(epoch, "wall", "cpu")
    rate = {clock: spread([one[clock] for one in rates]) for clock in Seconds._fields}
    shares = {name: share_of_rate(useful[name], seconds[name], rate) for name in useful}
    for name, share in shares.items():
        print(
            f"  {name}: {share['cpu']['median']:.0%} of {rate['cpu']['median'] / 1e9:.0f} GFLOP a CPU second"
        )
    arithmetic = {"multiply_rate": rate, "useful_operations": useful, "share_of_rate": shares}
    return {"batch_size": training.batch_size, "epoch": epoch, **arithmetic, "timed_batches": tokens}


def share_of_rate(operations: list[int], seconds: list[Seconds], rate: dict[str, Any]) -> dict[str, Any]:
    rounds = list(zip(operations, seconds, strict=True))
    return {
        clock: spread([done / getattr(took, clock) / rate[clock]["median"] for done, took in rounds])
        for clock in Seconds._fields
    }


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--reports", type=int, default=48, help="Timed in each round, in whole batches.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--plain-rounds", type=int, default=1, help="plain_selective runs in the first so many."
    )
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    given = parser.parse_args()
    if min(given.reports, given.rounds, given.plain_rounds) < 1:
        parser.error("--reports, --rounds and --plain-rounds must be at least 1.")
    measure_runs(
        lambda run: measure(run, given.contenders, given.reports, given.rounds, given.plain_rounds), given
    )


if __name__ == "__main__":
    main()
