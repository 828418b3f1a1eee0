"""Count the kernel launches, waits and arithmetic of the paper's recipes, and estimate an H100's time.

    python STAND_IN -m eval.benchmarks.launches

STAND_IN is the script that gives a CPU build of torch a `cuda:0`, and counts what runs on it. The models have
their real sizes, but hold no data: every number that the host reads from them is random. So nearly every
hinge is active, and samples have the lengths of the made-up examples.

**The times are estimates.** The host spends 8 microseconds on a launch, and runs ahead of the device until it
has to wait. A kernel takes as long as its arithmetic or its memory traffic, whichever is longer.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import standin
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._foreach_utils import _foreach_supported_types
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from eval.benchmarks.random_models import SHAPES, Shape, made_up_examples, random_model, recipe_for
from eval.benchmarks.step_forms import StepForms
from genfair.config.recipe import Recipe
from genfair.distributed.ranks import Ranks
from genfair.files import read_json, write_json
from genfair.inference.decoding import batch_sizer
from genfair.models.hub import quiet_transformers
from genfair.training.memory import PeakMemory, fake_weights
from genfair.training.optimizers import training_state_bytes
from testbed.batched_forms import ScriptedSampler

LAUNCH_SECONDS, BYTES_A_SECOND, MEMORY = 8e-6, 3e12, 80 * 10**9
# Operations a second. In float32, convolutions take TensorFloat-32 by default, and other products do not.
RATES = {"bfloat16": 700e12, "attention": 150e12, "convolution": 350e12, "float32": 50e12}
REPORTS = 120_000
_GATHERS = ("embedding", "gather", "index", "index_select")
_SCATTERS = ("index_copy_", "index_put_", "scatter_")


@dataclass
class Timeline:
    launches: int = 0
    waits: int = 0
    operations: int = 0
    host: float = 0.0
    device: float = 0.0

    def watch(self, name: str, args: Any, result: Any, launches: bool, waits: bool) -> None:
        if launches:
            count = flop_registry.get(getattr(torch.ops.aten, name, None))
            operations = count(*args, out_val=result) if count else 0
            seconds = max(operations / _rate(name, args) if operations else 0, _traffic(name, args, result))
            self.launches, self.operations = self.launches + 1, self.operations + operations
            self.host += LAUNCH_SECONDS
            self.device = max(self.device, self.host) + seconds
        if waits:
            self.waits, self.host = self.waits + 1, max(self.host, self.device)


def _rate(name: str, args: Any) -> float:
    if args[0].dtype == torch.bfloat16:
        return RATES["attention" if "attention" in name else "bfloat16"]
    return RATES["convolution" if "convolution" in name else "float32"]


def _traffic(name: str, args: Any, result: Any) -> float:
    moved = [result] * 2 if name in _GATHERS else [args[-1]] * 2 if name in _SCATTERS else [args, result]
    tensors = [each for each in tree_leaves(moved) if isinstance(each, torch.Tensor)]
    # An expanded tensor is read once.
    return sum(min(each.nbytes, each.untyped_storage().nbytes()) for each in tensors) / BYTES_A_SECOND


class RandomReadings(TorchDispatchMode):
    """Gives the host numbers from tensors that have none."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and isinstance(args[0], FakeTensor):
            if func is torch.ops.aten._local_scalar_dense.default:
                return 1.0
            if func is torch.ops.aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
                return -10 - 30 * torch.rand(args[0].shape)
        return func(*args, **(kwargs or {}))


class Count(standin.Count):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Unlike a real tensor, one without data is asked for its device through the dispatcher.
        if func is torch.ops.prim.device.default:
            return args[0].fake_device
        return super().__torch_dispatch__(func, types, args, kwargs)


def count(work: Callable[[], object]) -> dict[str, Any]:
    timeline = Timeline()
    as_one_copy = patch.object(FakeTensor, "tolist", lambda tensor: tensor.cpu().tolist())
    with as_one_copy, RandomReadings(), PeakMemory() as memory, Count(timeline.watch):
        work()
    return {
        "launches": timeline.launches,
        "waits": timeline.waits,
        "teraflop": round(timeline.operations / 1e12, 2),
        "pass_gb": round(memory.peak / 1e9, 1),
        "estimated_ms": round(1000 * max(timeline.host, timeline.device)),
    }


def hollow_model(shape: Shape, recipe: Recipe, merged: bool = False) -> Any:
    """A model without data, on a card whose free memory is what its weights would leave."""
    model = random_model(shape, recipe, "meta")
    if merged and model.adapter_base:
        model._lora._wrapper.unload()  # Merging leaves the same layers, but reads the weights.
    free = MEMORY - sum(weight.nbytes for weight in model.parameters())
    torch.cuda.mem_get_info = lambda *_: (free, MEMORY)
    fake_weights(model, torch.device("cuda", 0))
    return model


def measure_steps(shape: Shape, recipe: Recipe, folder: Path, plain_sizes: list[int]) -> dict[str, Any]:
    model, training = hollow_model(shape, recipe), recipe.training
    batch = made_up_examples(model, shape, recipe, training.batch_size, folder)
    forms, found = StepForms(model, recipe, Ranks(training.precision)), {}
    room = torch.cuda.mem_get_info()[0] - training_state_bytes(model, training)
    count(lambda: forms.tuned("ce")(batch[:1]))  # The first step fills the optimizer.
    for name, form in {
        "selective": forms.tuned("selective"),
        "selective in fixed micro-batches": forms.tuned("selective", training.scope_size),
        "ce": forms.tuned("ce"),
    }.items():
        found[name] = count(lambda form=form: form(batch))
    for name in ("brio", "padded_ce"):
        sizes = [size for size in plain_sizes if size <= len(batch)]
        trials = [count(lambda s=size, n=name: forms.plain(n, s)(batch)) | {"size": size} for size in sizes]
        fitting = [trial for trial in trials if trial["pass_gb"] * 1e9 < room]
        found[name] = min(fitting, key=lambda trial: trial["estimated_ms"])
    return found


def measure_candidates(shape: Shape, recipe: Recipe, folder: Path) -> dict[str, Any]:
    """One batch. A run sorts its sources by length, so this one's are all of the mean length."""
    model, ranks = hollow_model(shape, recipe, merged=True), Ranks(recipe.training.precision)
    examples = made_up_examples(model, shape, recipe, 1024, folder)
    mean = sum(example.source.size for example in examples) / len(examples)
    source = min((example.source for example in examples), key=lambda source: abs(source.size - mean))
    size = batch_sizer(model, recipe.generation, ranks.precision, ranks.room(), recipe.candidates.count)(
        source
    )
    sampler = ScriptedSampler(examples[:size], model.max_target_tokens, recipe.candidates)
    with torch.no_grad(), ranks.autocast():
        found = count(lambda: model.eval().sample([source] * size, sampler))
    return found | {"size": size, "estimated_hours": round(found["estimated_ms"] / size * REPORTS / 3.6e6, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--plain-sizes", nargs="+", type=int, default=[8, 16, 32, 64])
    parser.add_argument("--out", type=Path, default=Path("eval/results/launches.json"))
    arguments = parser.parse_args()
    results = read_json(arguments.out) if arguments.out.is_file() else {}
    # Or clipping would take a kernel for each weight, which it does not on a real card.
    _foreach_supported_types.append(FakeTensor)
    for name in arguments.models:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch, quiet_transformers():
            shape, folder = SHAPES[name], Path(scratch)
            recipe = recipe_for(shape, folder, {})
            results[name] = measure_steps(shape, recipe, folder, arguments.plain_sizes)
            results[name]["candidates"] = measure_candidates(shape, recipe, folder)
        print(name, *(f"  {form}: {found}" for form, found in results[name].items()), sep="\n", flush=True)
        write_json(arguments.out, results)


if __name__ == "__main__":
    main()
