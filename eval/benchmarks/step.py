"""Time the forms of the training step side by side, on the same batches and the same weights.

    python -m eval.benchmarks.step RUN [RUN...] --out eval/results/step.json

Each RUN is a finished selective run, which gives the warm model and the recipe. A step
is the forward and backward passes, clipping and AdamW, with the model's own dropout.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from genfair.config.loading import load_recipe, parse_overrides
from genfair.config.recipe import ObjectiveSettings, Recipe
from genfair.files import write_json
from genfair.models import load_model
from genfair.models.hub import quiet_transformers
from genfair.training.candidates import rank_candidates, sample_candidates
from genfair.training.decoding import Decoding
from genfair.training.engine import Engine
from genfair.training.faults import Signals
from genfair.training.optimizers import build_optimizer
from genfair.training.ranks import Ranks
from genfair.training.seeds import shuffled
from genfair.training.step import Example, Step
from genfair.workflows.run_folder import versions
from genfair.workflows.train.inputs import EncodedSplit, Inputs
from tests.plain_step import IGNORED, pad, plain_logits, plain_loss

Form = Callable[[Sequence[Example]], float]


def make_batches(recipe: Recipe, model: Any, ranks: Ranks, count: int) -> list[list[Example]]:
    """Training examples, with the candidates that a run of this recipe would draw from the warm model."""
    inputs, size = Inputs.load(recipe), recipe.training.batch_size
    table = inputs.splits["train"]
    table = table.take(shuffled(table.text("id"), "benchmark")[: count * size])
    split, ids = EncodedSplit.of(table, model), table.text("id")
    decoding = Decoding(model, recipe.generation, ranks, Signals())
    texts = sample_candidates(model, decoding, split.sources, recipe, saved=None)
    examples = []
    for line in rank_candidates(ids, texts, table.text("reference"), inputs.quality):
        id_, candidates = line["id"], tuple(model.encode_targets(line["candidates"]))
        examples.append(
            Example(id_, split.sources[id_], split.references[id_], candidates, tuple(line["quality"]))
        )
    return [examples[first : first + size] for first in range(0, len(examples), size)]


def build_forms(model: Any, recipe: Recipe, ranks: Ranks) -> dict[str, Form]:
    def backward(loss_of: Callable[[Sequence[Example]], torch.Tensor]) -> Form:
        def step(batch: Sequence[Example]) -> float:
            model.train()
            with ranks.autocast():
                loss = loss_of(batch)
            loss.backward()
            return loss.item()

        return step

    def padded_cross_entropy(batch: Sequence[Example]) -> torch.Tensor:
        labels = pad([example.reference for example in batch], IGNORED, ranks.device)
        logits = plain_logits(model, [example.source for example in batch], list(range(len(batch))), labels)
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())

    objective, engine = recipe.objective, Engine(model, recipe.training, ranks)
    tuned = Step(engine, objective, recipe.training)
    tuned_cross_entropy = Step(engine, ObjectiveSettings(method="ce"), recipe.training)
    forms = {
        "repeated_source": backward(lambda batch: plain_loss(model, batch, objective)),
        "brio": backward(lambda batch: plain_loss(model, batch, objective, share_source=True)),
        "genfair": lambda batch: tuned(batch).loss,
        "padded_cross_entropy": backward(padded_cross_entropy),
        "genfair_cross_entropy": lambda batch: tuned_cross_entropy(batch).loss,
    }
    if not model.reads_images and not model.network.config.is_encoder_decoder:
        del forms["brio"]  # There is no encoder to share.
    return forms


def time_forms(
    model: Any, recipe: Recipe, ranks: Ranks, batches: list[list[Example]]
) -> dict[str, list[float]]:
    forms, optimizer = build_forms(model, recipe, ranks), build_optimizer(model, recipe.training)
    for group in optimizer.param_groups:
        group["lr"] = 0.0  # The same arithmetic, but every form meets the same weights.
    seconds: dict[str, list[float]] = {name: [] for name in forms}
    # Forms take turns on each batch, so that a slow spell of the machine hits all alike.
    for batch in batches:
        for name, form in forms.items():
            started = time.perf_counter()
            form(batch)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            if ranks.device.type == "cuda":
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - started)
    return seconds


def check_agreement(run: Path, recipe: Recipe, ranks: Ranks, batch: list[Example]) -> dict[str, float]:
    """How far the tuned step's loss and gradient lie from the plain form's, with dropout off."""
    model = load_warm(run, recipe, ranks, dropout=0.0)
    forms, found = build_forms(model, recipe, ranks), []
    for name in ("repeated_source", "genfair"):
        loss = forms[name](batch)
        found.append(
            (
                loss,
                torch.cat(
                    [parameter.grad.flatten() for parameter in model.parameters() if parameter.requires_grad]
                ),
            )
        )
        model.zero_grad()
    (plain, plain_gradient), (tuned, tuned_gradient) = found
    return {
        "loss_difference": abs(tuned - plain),
        "relative_gradient_difference": (
            (tuned_gradient - plain_gradient).norm() / plain_gradient.norm()
        ).item(),
    }


def load_warm(run: Path, recipe: Recipe, ranks: Ranks, dropout: float | None = None) -> Any:
    settings = recipe.model.model_copy(update={"name": str(run / "warm_model"), "dropout": dropout})
    return load_model(settings, Inputs.load(recipe).purpose(recipe, ranks))


def measure(run: Path, count: int, overrides: dict[str, Any]) -> dict[str, Any]:
    recipe = load_recipe(run / "recipe.yaml", overrides)
    ranks = Ranks(recipe.training.precision)
    model = load_warm(run, recipe, ranks)
    first, *batches = make_batches(recipe, model, ranks, count + 1)
    # The first batch pays for the optimizer's state and the kernels' set-up, and is not counted.
    seconds = {name: times[1:] for name, times in time_forms(model, recipe, ranks, [first, *batches]).items()}
    forms = {}
    for name, times in seconds.items():
        ratios = [theirs / ours for theirs, ours in zip(times, seconds["genfair"], strict=True)]
        forms[name] = {
            "seconds": {"median": statistics.median(times), "min": min(times), "max": max(times)},
            "times_genfair": {
                "total": sum(times) / sum(seconds["genfair"]),
                "min": min(ratios),
                "max": max(ratios),
            },
        }
    return {
        "model": recipe.model.name,
        "batches": len(batches),
        "batch_size": recipe.training.batch_size,
        "precision": recipe.training.precision,
        "gamma": recipe.objective.gamma,
        "candidates": recipe.candidates.count,
        "distinct_candidates": statistics.fmean(len(one.candidates) for batch in batches for one in batch),
        "forms": forms,
        "agreement": check_agreement(run, recipe, ranks, first),
        "hardware": ranks.describe()["hardware"],
        "versions": versions(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--batches", type=int, default=8)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="Overrides of the recipes.")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    results = []
    for run in arguments.runs:
        with quiet_transformers():
            results.append(result := measure(run, arguments.batches, parse_overrides(arguments.set)))
        print(f"{result['model']}, against the plain form: {result['agreement']}")
        for name, form in result["forms"].items():
            ratio = form["times_genfair"]
            print(
                f"  {name:22} {form['seconds']['median']:7.3f} s   "
                f"{ratio['total']:.2f} times GenFair's ({ratio['min']:.2f} to {ratio['max']:.2f})"
            )
    if arguments.out:
        write_json(arguments.out, results)


if __name__ == "__main__":
    main()
