"""What the CPU benchmarks share: a finished run as their input, and a fresh process for each measurement."""

import argparse
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import torch

from genfair.config.loading import load_recipe, parse_overrides
from genfair.config.recipe import Recipe
from genfair.distributed.ranks import Ranks
from genfair.files import write_json
from genfair.finetuning.inputs import EncodedSplit, Inputs
from genfair.finetuning.stages import CANDIDATES, WARM_MODEL
from genfair.models import load_model
from genfair.models.hub import quiet_transformers
from genfair.runs.provenance import training_software
from genfair.training.candidates import read_ranked
from genfair.training.step import Example

Item = TypeVar("Item")


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    """Its model is the run's warm model, and its training one epoch with no checkpoint."""

    @classmethod
    def of(cls, folder: Path, overrides: dict[str, Any]) -> Self:
        own = {"model.name": str(folder / WARM_MODEL), "model.revision": None, "training.keep": "last"}
        own |= {"training.epochs": 1, "training.checkpoint_every": 10**9}
        return cls(folder, load_recipe(folder / "recipe.yaml", own | overrides))

    def load(self, ranks: Ranks | None, trains: bool = True) -> Any:
        """The warm model, as a run loads it. With no ranks it has its shapes alone."""
        load_options = Inputs(self.recipe).load_options(ranks)
        return load_model(
            self.recipe.model, load_options if trains else replace(load_options, training_rows=None)
        )

    def examples(self) -> list[Example]:
        """The training split, with the run's own candidates."""
        model, ranked = self.load(None), read_ranked(self.folder / CANDIDATES)
        split, examples = EncodedSplit(Inputs(self.recipe).splits["train"], model), []
        for id_, source in split.sources.items():
            candidates = tuple(model.encode_targets(ranked[id_]["candidates"]))
            examples.append(
                Example(id_, source, split.references[id_], candidates, tuple(ranked[id_]["quality"]))
            )
        return examples


def typical(items: Sequence[Item], size: Callable[[Item], int], count: int) -> list[Item]:
    """`count` of them, in their order, at evenly spaced ranks of `size`."""
    ranked, count = sorted(range(len(items)), key=lambda place: size(items[place])), min(count, len(items))
    chosen = (ranked[int((share + 0.5) * len(items) / count)] for share in range(count))
    return [items[place] for place in sorted(chosen)]


def in_fresh_process(work: Callable[..., Item], *arguments: Any) -> Item:
    """So that nobody inherits another's heap or kernels. It is forked with the libraries imported."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "transformers.trainer_seq2seq", "peft", "pandas"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_quietly, work, *arguments).result()


def _quietly(work: Callable[..., Item], *arguments: Any) -> Item:
    with quiet_transformers():
        return work(*arguments)


def parser_of(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Path, help="Finished selective runs of text models.")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32", help="For all contenders.")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="Overrides of the recipes.")
    parser.add_argument("--out", type=Path)
    return parser


def measure_runs(measure: Callable[[Run], dict[str, Any]], arguments: argparse.Namespace) -> None:
    if torch.cuda.is_available():
        raise SystemExit(
            "This benchmark is for CPUs. Set CUDA_VISIBLE_DEVICES= , or run eval.benchmarks.gpu."
        )
    overrides, results = parse_overrides(arguments.set) | {"training.precision": arguments.precision}, []
    for folder in arguments.runs:
        name = load_recipe(folder / "recipe.yaml").model.name
        print(f"{name} in {arguments.precision}", flush=True)
        found = _quietly(measure, Run.of(folder, overrides))
        settings = {key: value for key, value in vars(arguments).items() if key not in ("runs", "out")}
        machine = {"hardware": Ranks().describe()["hardware"], "versions": training_software()}
        results.append({"model": name, "settings": settings, **found, **machine})
        if arguments.out:
            write_json(arguments.out, results)
