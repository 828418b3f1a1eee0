"""Check and time the tuned step on a GPU in bfloat16, with random weights and no downloads.

    python -m eval.benchmarks.gpu --out eval/results/gpu.json

It exits with 1 if the tuned step and the plain one disagree (agreement.py has the tolerances), or if any part
fails. The check holds LLaMA2-13B in float32, which takes a card of 80 GB. `--tiny` runs on a CPU.

A step is the passes, clipping and the recipe's optimizer. The plain forms are those of testbed/plain_step.py:
they take each hinge singly, and for R2Gen each study, with no dropout. That overstates what they need cost on
a GPU, so read the speed beside `padded_ce` and `generate` of the text models. Random weights never end a
text, so every sample runs to the median length of a reference, and none leaves its batch early.
"""

import argparse
import gc
import json
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from eval.benchmarks import agreement
from eval.benchmarks.peers import sampling_config
from eval.benchmarks.random_models import SHAPES, TINY, Shape, made_up_examples, random_model, recipe_for
from eval.benchmarks.timing import show, summarise, take_turns, timed
from genfair.config.loading import parse_overrides
from genfair.config.recipe import ObjectiveSettings, Recipe
from genfair.distributed.engine import Engine
from genfair.distributed.ranks import Ranks
from genfair.files import write_text
from genfair.models.hub import quiet_transformers
from genfair.models.sampling import Sampler
from genfair.runs.provenance import training_software
from genfair.training.memory import estimate_memory
from genfair.training.objectives import build_objective
from genfair.training.optimizers import build_optimizer, set_learning_rates
from genfair.training.step import Example, Step
from testbed.plain_step import IGNORED, pad, plain_logits, plain_loss

Form = Callable[[list[Example]], Any]
# The check takes a batch of this size, out of a pool of that one.
CHECKED, POOL = 4, 48


@dataclass(frozen=True)
class Case:
    shape: Shape
    recipe: Recipe
    ranks: Ranks
    folder: Path
    batches: int

    def build(self, examples: int, **settings: Any) -> tuple[Any, list[Example]]:
        recipe = self.recipe.model_copy(update={"model": self.recipe.model.model_copy(update=settings)})
        model = random_model(self.shape, recipe, str(self.ranks.device))
        return model, made_up_examples(model, self.shape, recipe, examples, self.folder)


def check_agreement(case: Case) -> dict[str, Any]:
    model, pool = case.build(POOL, dropout=0.0)
    found = agreement.check(model, case.recipe, pool, CHECKED)
    print(f"  agreement {found}", flush=True)
    return found


def step_forms(model: Any, case: Case) -> dict[str, Form]:
    training, objective, ranks = case.recipe.training, case.recipe.objective, case.ranks
    engine = Engine(model, build_optimizer(model, training), training, ranks)
    smoothing = training.label_smoothing
    # At a rate of zero the arithmetic is the same, and every form meets the same weights.
    set_learning_rates(engine.optimizer, 0.0)

    def updating(accumulate: Form) -> Form:
        return lambda batch: (accumulate(batch), engine.step())

    def tuned(settings: ObjectiveSettings) -> Form:
        return updating(Step(engine, build_objective(settings, training, {}), settings))

    def plainly(loss_of: Form) -> Form:
        def accumulate(batch: list[Example]) -> None:
            model.train()
            with ranks.autocast():
                loss = loss_of(batch)
            agreement.backward_plainly(model, loss)

        return updating(accumulate)

    def padded_ce(batch: list[Example]) -> torch.Tensor:
        labels = pad([one.reference for one in batch], IGNORED, ranks.device)
        logits = plain_logits(model, [one.source for one in batch], list(range(len(batch))), labels)
        return torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), label_smoothing=smoothing
        )

    forms = {
        "selective": tuned(objective),
        "ce": tuned(ObjectiveSettings(method="ce")),
        "padded_ce": plainly(padded_ce),
        "repeated_source": plainly(lambda batch: plain_loss(model, batch, objective, smoothing)),
    }
    if model.reads_images or model.network.config.is_encoder_decoder:
        forms["brio"] = plainly(lambda batch: plain_loss(model, batch, objective, smoothing, True))
    return forms


def sampling_forms(model: Any, case: Case) -> dict[str, Form]:
    settings, steps = case.recipe.candidates, case.shape.target_tokens

    def sample(sources: list[Any]) -> Any:
        sampler = Sampler(range(len(sources)), settings.count, steps, settings.temperature, settings.top_k)
        return model.sample(sources, sampler)

    def generate(sources: list[Any]) -> Any:
        return model._to_text(model._generate(sources, sampling_config(model, settings, steps)))

    def decoding(form: Form) -> Form:
        def run(batch: list[Example]) -> None:
            model.eval()
            with torch.no_grad(), case.ranks.autocast():
                form([one.source for one in batch])

        return run

    return {"candidates": decoding(sample)} | ({} if model.reads_images else {"generate": decoding(generate)})


def measure_cost(case: Case) -> dict[str, Any]:
    size, on_gpu = case.recipe.training.batch_size, case.ranks.device.type == "cuda"
    model, examples = case.build(size * (case.batches + 1))
    steps, sampling = step_forms(model, case), sampling_forms(model, case)
    batches = case.ranks.shard(examples, size)
    decoded = case.ranks.shard(examples, case.recipe.generation.batch_size)
    # Before any plain form runs. This also shows the tuned forms each shape, as a long run would have.
    take_turns({"selective": steps["selective"]}, batches)
    take_turns({"candidates": sampling["candidates"]}, decoded[:1])
    reserved = torch.cuda.max_memory_reserved() if on_gpu else None
    found = {"peak_bytes": {"allocated": case.ranks.peak_memory(), "reserved": reserved}}
    for name in list(steps)[1:]:
        take_turns({name: steps[name]}, batches if on_gpu else [])
    found["step"] = summarise(take_turns(steps, batches), "selective", "ce")
    found["sampling"] = summarise(take_turns(sampling, [decoded[0], *decoded[:3]]), "candidates")
    show(found["step"] | found["sampling"], "wall")
    print(f"  peak bytes {found['peak_bytes']}", flush=True)
    return {"form": model.form, "parameters": model.count_parameters(), **found}


def dry_run(case: Case) -> dict[str, Any]:
    """What `--dry-run` would say of the same examples, less its allowance for CUDA's own context."""
    model, count = random_model(case.shape, case.recipe, "meta"), case.recipe.training.batch_size
    examples = made_up_examples(model, case.shape, case.recipe, count * (case.batches + 1), case.folder)
    bare = [replace(one, candidates=(), quality=()) for one in examples]
    memory = estimate_memory(model, bare, case.recipe, case.ranks.device)
    found = asdict(memory) | {"slack": memory.slack, "peak": memory.peak}
    print(f"  estimated bytes {found}", flush=True)
    return found


PARTS = {"agreement": check_agreement, "cost": measure_cost, "estimated_bytes": dry_run}


def attempt(part: Callable[[Case], dict[str, Any]], case: Case) -> dict[str, Any]:
    gc.collect()
    if case.ranks.device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    try:
        seconds, found = timed(part, case)
    except Exception as error:  # Time on a GPU is dear, so the other parts still run.
        traceback.print_exc()
        return {"passed": False, "error": repr(error)}
    return found | {"took_seconds": seconds.wall}


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--batches", type=int, default=5, help="Timed steps of each form.")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="Overrides of the recipes.")
    parser.add_argument("--tiny", action="store_true", help="Tiny models, on any device.")
    parser.add_argument("--out", type=Path)
    arguments, ranks = parser.parse_args(words), Ranks("bf16")
    if ranks.device.type != "cuda" and not arguments.tiny:
        parser.error("there is no GPU. Add --tiny to try the command on a CPU.")
    results = {
        "hardware": ranks.describe()["hardware"],
        "versions": training_software(),
        "tiny": arguments.tiny,
    }
    overrides, passed = parse_overrides(arguments.set), True
    if arguments.tiny:
        overrides = {"generation.batch_size": 4} | overrides
    for name in arguments.models:
        print(name, flush=True)
        shape = (TINY if arguments.tiny else SHAPES)[name]
        with tempfile.TemporaryDirectory() as scratch, quiet_transformers():
            recipe = recipe_for(shape, Path(scratch), overrides)
            case = Case(shape, recipe, ranks, Path(scratch), arguments.batches)
            results[name] = recipe.model_dump(mode="json", include={"objective", "training", "candidates"})
            for part in arguments.parts:
                results[name][part] = found = attempt(PARTS[part], case)
                passed &= found.get("passed", True)
                if arguments.out:
                    # Unlike write_json, this can record a loss that is not a number.
                    write_text(arguments.out, json.dumps(results, indent=2) + "\n")
    print("Passed." if passed else "FAILED.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
