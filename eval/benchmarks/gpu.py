"""Check a GPU machine, with random weights and no downloads: `make gpu-check`.

    python -m eval.benchmarks.gpu --out gpu.json

For each of the paper's three recipes, as it is shipped:

    agreement  the tuned step and decoding against the plain ones. agreement.py has the tolerances
    step       a step's time beside the batched plain forms, each at its fastest micro-batch
    sampling   the time of a source's candidates beside transformers' `generate`, at its fastest batch

Times come with the peak memory, and with the share of the rate at which this card multiplies large matrices.
It exits with 1 if the forms disagree or any part fails. LLaMA's agreement is checked on two of its layers,
and its times on as many as fit. `--tiny` runs on a CPU.
"""

import argparse
import json
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from eval.benchmarks import agreement
from eval.benchmarks.random_models import SHAPES, TINY, Shape, made_up_examples, random_model, recipe_for
from eval.benchmarks.step_forms import Form, StepForms
from eval.benchmarks.timing import timed
from genfair.config.loading import parse_overrides
from genfair.config.recipe import Recipe
from genfair.devices import fits_in_memory, free_memory, release_memory, require_usable_gpu
from genfair.distributed.ranks import Ranks
from genfair.files import write_text
from genfair.inference.decoding import batch_sizer
from genfair.models.hub import quiet_transformers
from genfair.runs.provenance import training_software
from genfair.training.step import Example
from testbed.batched_forms import ScriptedSampler, plain_sample

# The agreement is checked on a batch of this size, out of a pool of that one.
CHECKED, POOL = 4, 48
# A form is timed this many times, unless it has already taken so many seconds.
TURNS, SECONDS_A_FORM = 3, 2.0
_LAYERS = "num_hidden_layers"


@dataclass(frozen=True)
class Case:
    shape: Shape
    overrides: dict[str, Any]
    folder: Path
    peak_rate: float

    def build(
        self, examples: int, overrides: dict[str, Any], layers: int = 0
    ) -> tuple[Any, Recipe, list[Example]]:
        shape = self.shape
        if _LAYERS in shape.config:
            shape = replace(
                shape, config=shape.config | {_LAYERS: min(layers or self.layers(), shape.config[_LAYERS])}
            )
        recipe = recipe_for(shape, self.folder, self.overrides | overrides)
        model = random_model(shape, recipe, str(Ranks().device))
        return model, recipe, made_up_examples(model, shape, recipe, examples, self.folder)

    def layers(self) -> int:
        """As many of LLaMA's layers, in bfloat16, as fit in half of the free memory."""
        width, inner = self.shape.config["hidden_size"], self.shape.config["intermediate_size"]
        return max(free_memory(Ranks().device) // (4 * (4 * width**2 + 3 * width * inner)), 1)


def check_agreement(case: Case) -> dict[str, Any]:
    # One objective for all, with hinges that are few enough to keep clear of.
    settings = {"model.dropout": 0.0, "training.precision": "bf16", "candidates.count": 4}
    settings |= {"objective.gamma": 0.5, "objective.margin": 0.1, "objective.rank_weight": 0.25}
    model, recipe, pool = case.build(POOL, settings, layers=2)
    step = agreement.check_step(model, recipe, pool, CHECKED)
    decoding = agreement.check_decoding(model, recipe, pool[: 2 * CHECKED])
    return {"passed": step["passed"] and decoding["passed"], "step": step, "decoding": decoding}


def measure(form: Form, batch: list[Example], peak_rate: float) -> dict[str, Any]:
    """The first call warms up, and counts the arithmetic."""
    reset_memory()
    with FlopCounterMode(display=False) as counter:
        form(batch)
    times: list[float] = []
    while len(times) < TURNS and sum(times) < SECONDS_A_FORM:
        times.append(timed(form, batch)[0].wall)
    return {
        "size": len(batch),
        "ms_an_example": 1000 * median(times) / len(batch),
        "peak_gb": Ranks().peak_memory() / 1e9,
        "share_of_peak": counter.get_total_flops() / median(times) / peak_rate,
    }


def fastest(form: Form, examples: list[Example], sizes: Sequence[int], peak_rate: float) -> dict[str, Any]:
    """The form on ever more examples, until it runs out of memory or stops gaining."""
    trials: list[dict[str, Any]] = []
    for size in sizes:
        if not fits_in_memory(lambda size=size: trials.append(measure(form, examples[:size], peak_rate))):
            break
        if len(trials) > 1 and trials[-1]["ms_an_example"] > 0.95 * trials[-2]["ms_an_example"]:
            break
    return min(trials, key=lambda trial: trial["ms_an_example"])


def time_step(case: Case) -> dict[str, Any]:
    model, recipe, examples = case.build(64, {})
    batch, forms = (
        examples[: recipe.training.batch_size],
        StepForms(model, recipe, Ranks(recipe.training.precision)),
    )
    found = {method: measure(forms.tuned(method), batch, case.peak_rate) for method in ("selective", "ce")}
    # The plain forms are timed on one micro-batch, without the optimizer, which is to their advantage.
    sizes = [size for size in (2, 4, 8, 16, 32, 64) if size <= len(batch)]
    for name, ours in (("brio", "selective"), ("padded_ce", "ce")):
        found[name] = fastest(forms.plain_pass(name), batch, sizes, case.peak_rate)
        found[ours]["times_faster"] = found[name]["ms_an_example"] / found[ours]["ms_an_example"]
    return {"parameters": model.count_parameters(), **found}


def time_sampling(case: Case) -> dict[str, Any]:
    (model, recipe, examples), found = case.build(256, {}), {}
    ranks, settings = Ranks(recipe.training.precision), recipe.candidates
    model.eval().merge_for_decoding(tolerance=1)  # For both forms.
    # A run sorts its sources by length, so a batch's are alike.
    source = sorted((example.source for example in examples), key=lambda one: one.size)[len(examples) // 2]

    def sampling(draw: Callable[..., Any]) -> Form:
        def run(batch: list[Example]) -> None:
            with torch.no_grad(), ranks.autocast():
                draw(model, [source] * len(batch), ScriptedSampler(batch, model.max_target_tokens, settings))

        return run

    size = batch_sizer(model, recipe.generation, ranks.precision, ranks.room(), settings.count)(source)
    found["candidates"] = measure(sampling(type(model).sample), examples[:size], case.peak_rate)
    sizes = [plain for plain in (4, 16, 64, 256) if plain <= size] or [size]
    found["generate"] = fastest(sampling(plain_sample), examples, sizes, case.peak_rate)
    found["candidates"]["times_faster"] = (
        found["generate"]["ms_an_example"] / found["candidates"]["ms_an_example"]
    )
    return found


PARTS = {"agreement": check_agreement, "step": time_step, "sampling": time_sampling}


def peak_rate(device: torch.device) -> float:
    """Operations a second in a product of large matrices: in bfloat16 on a GPU, and in float32 on a CPU."""
    side, dtype = (8192, torch.bfloat16) if device.type == "cuda" else (256, torch.float32)
    left, right = torch.randn(2, side, side, device=device, dtype=dtype)
    return 2 * side**3 / min(timed(torch.mm, left, right)[0].wall for _ in range(10))


def reset_memory() -> None:
    release_memory()
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()


def attempt(part: Callable[[Case], dict[str, Any]], case: Case) -> dict[str, Any]:
    reset_memory()
    try:
        seconds, found = timed(part, case)
    except Exception as error:  # Time on a GPU is dear, so the other parts still run.
        traceback.print_exc()
        return {"passed": False, "error": repr(error)}
    return found | {"took_seconds": seconds.wall}


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return "(" + ", ".join(f"{key} {_brief(each)}" for key, each in value.items()) + ")"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="Overrides of the recipes.")
    parser.add_argument("--tiny", action="store_true", help="Tiny models, on any device.")
    parser.add_argument("--out", type=Path)
    arguments, ranks = parser.parse_args(words), Ranks("bf16")
    require_usable_gpu()
    if ranks.device.type != "cuda" and not arguments.tiny:
        parser.error("there is no GPU. Add --tiny to try the command on a CPU.")
    rate = peak_rate(torch.device("cpu") if arguments.tiny else ranks.device)
    results = {
        "hardware": ranks.describe()["hardware"],
        "versions": training_software(),
        "tiny": arguments.tiny,
    }
    results["peak_teraflops"], overrides, passed = rate / 1e12, parse_overrides(arguments.set), True
    if arguments.tiny:
        overrides = {"generation.batch_size": 4, "training.batch_size": 4} | overrides
    for name in arguments.models:
        shape, results[name] = (TINY if arguments.tiny else SHAPES)[name], {}
        with tempfile.TemporaryDirectory() as scratch, quiet_transformers():
            case = Case(shape, overrides, Path(scratch), rate)
            for part in arguments.parts:
                results[name][part] = found = attempt(PARTS[part], case)
                print(
                    f"{name}, {part}:", *(f"  {key}: {_brief(each)}" for key, each in found.items()), sep="\n"
                )
                passed &= found.get("passed", True)
                if arguments.out:
                    # Unlike write_json, this can record a loss that is not a number.
                    write_text(arguments.out, json.dumps(results, indent=2) + "\n")
    print("Passed." if passed else "FAILED.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
