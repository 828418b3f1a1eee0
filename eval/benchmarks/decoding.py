"""Time GenFair's beam search and sampler beside transformers' `generate`, on the same batches.

    python -m eval.benchmarks.decoding RUN [RUN...] --out eval/results/decoding.json

Each RUN is a finished run, which gives the warm model, the validation sources and the settings.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import torch

from eval.benchmarks.step import load_warm
from genfair.config.loading import load_recipe
from genfair.config.recipe import GenerationSettings
from genfair.files import write_json
from genfair.models.hub import quiet_transformers
from genfair.models.sampling import Sampler
from genfair.training.ranks import Ranks
from genfair.workflows.run_folder import versions
from genfair.workflows.train.inputs import recipe_examples, take_split


@torch.no_grad()
def measure(run: Path, count: int) -> dict[str, Any]:
    recipe, ranks = load_recipe(run / "recipe.yaml"), Ranks()
    model, candidates, size = load_warm(run, recipe, ranks), recipe.candidates, recipe.generation.batch_size
    table = take_split(recipe_examples(recipe, recipe.data.path), "validation", recipe.data)
    sources = sorted(model.encode_sources(table)[:count], key=lambda source: source.size)
    searching = model._generation_config(recipe.generation)
    sampling = model._generation_config(GenerationSettings())
    sampling.do_sample, sampling.num_return_sequences = True, candidates.count
    sampling.temperature, sampling.top_k = candidates.temperature, candidates.top_k

    def sample(batch: list[Any]) -> list[list[str]]:
        steps = model.max_target_tokens
        return model.sample(
            batch,
            Sampler(range(len(batch)), candidates.count, steps, candidates.temperature, candidates.top_k),
        )

    forms = {
        "beam_search": lambda batch: model.generate(batch, recipe.generation),
        "generate_beams": lambda batch: model._to_text(model._generate(batch, searching)),
        "sampler": sample,
        "generate_samples": lambda batch: model._to_text(model._generate(batch, sampling)),
    }
    torch.manual_seed(0)
    sample(sources[:2])  # Brings the weights into memory.
    seconds, outputs = dict.fromkeys(forms, 0.0), {name: [] for name in forms}
    for first in range(0, len(sources), size):
        for name, form in forms.items():
            started = time.perf_counter()
            outputs[name] += form(sources[first : first + size])
            seconds[name] += time.perf_counter() - started
    pairs = zip(outputs["beam_search"], outputs["generate_beams"], strict=True)
    return {
        "model": recipe.model.name,
        "sources": len(sources),
        "beams": recipe.generation.beams,
        "samples": candidates.count,
        "seconds": seconds,
        "same_beam_output": sum(ours == theirs for ours, theirs in pairs),
        "hardware": ranks.describe()["hardware"],
        "versions": versions(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--sources", type=int, default=64)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    with quiet_transformers():
        results = [measure(run, arguments.sources) for run in arguments.runs]
    for result in results:
        print(f"{result['model']}: {result['same_beam_output']} of {result['sources']} beam outputs equal")
        for name, seconds in result["seconds"].items():
            print(f"  {name:17} {seconds:6.1f} s")
    if arguments.out:
        write_json(arguments.out, results)


if __name__ == "__main__":
    main()
