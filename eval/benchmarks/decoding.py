"""Time GenFair's candidates and beam search beside transformers' batched `generate`.

    python -m eval.benchmarks.decoding RUN [RUN...] --precision bf16 --out eval/results/decoding.json

Both get the same batches of training sources: sorted by length as a run sorts them, and taken at evenly
spaced ranks. Both go from tokens to text with the recipe's settings, so ranking the candidates is not timed.
They take turns, each in a fresh process that has decoded one source. In bf16 `generate` has its weights in
bfloat16.
"""

from statistics import fmean
from typing import Any

from eval.benchmarks import peers
from eval.benchmarks.finished_run import Run, in_fresh_process, measure_runs, parser_of, typical
from eval.benchmarks.timing import Seconds, show, summarise, timed
from genfair.distributed.faults import Signals
from genfair.distributed.ranks import Ranks
from genfair.inference.decoding import Decoding
from genfair.models.protocol import Encoded
from genfair.training.candidates import sample_candidates


def ours(run: Run, sources: list[Encoded], samples: bool) -> tuple[Seconds, list[str]]:
    recipe, ranks = run.recipe, Ranks(run.recipe.training.precision)
    model = run.load(ranks, trains=samples)
    decoding = Decoding(model, recipe.generation, ranks, Signals())

    def decode(batch: list[Encoded]) -> list[str]:
        by_id = {str(place): source for place, source in enumerate(batch)}
        if samples:
            return [text for own in sample_candidates(decoding, by_id, recipe, None).texts for text in own]
        return decoding.run("beams", lambda _, part: model.generate(part, recipe.generation), by_id)

    decode(sources[:1])
    return timed(decode, sources)


def compare(run: Run, batches: list[list[Encoded]], config: Any) -> dict[str, Any]:
    found: dict[str, list[tuple[Seconds, list[str]]]] = {"genfair": [], "generate": []}
    for batch in batches:
        found["genfair"].append(in_fresh_process(ours, run, batch, config.do_sample))
        found["generate"].append(in_fresh_process(peers.generate, run, batch, config))
    summary = summarise({name: [took for took, _ in own] for name, own in found.items()}, "genfair")
    show(summary, "wall", "cpu")
    texts = {name: [text for _, batch in own for text in batch] for name, own in found.items()}
    # Samples differ by chance, but outputs of unlike length would be unlike work.
    outputs: dict[str, Any] = {"mean_characters": {name: fmean(map(len, own)) for name, own in texts.items()}}
    if not config.do_sample:
        outputs["share_equal"] = fmean(a == b for a, b in zip(*texts.values(), strict=True))
    print(f"  {outputs}", flush=True)
    return summary | outputs


def measure(run: Run, count: int, size: int) -> dict[str, Any]:
    recipe, model = run.recipe, run.load(None)
    # A model of shapes alone has the checkpoint's decoding settings, and its special tokens.
    searching = model._generation_config(recipe.generation)
    sampling = peers.sampling_config(model, recipe.candidates, model.max_target_tokens)
    sources = sorted((one.source for one in run.examples()), key=lambda source: -source.size)
    batches = [sources[first : first + size] for first in range(0, len(sources), size)]
    batches = typical(batches, lambda batch: batch[0].size, count)
    found = {"batch_size": size, "samples": recipe.candidates.count, "beams": recipe.generation.beams}
    for name, config in (("candidates", sampling), ("beam_search", searching)):
        print(f" {name}", flush=True)
        found[name] = compare(run, batches, config)
    return found


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--batches", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32)
    given = parser.parse_args()
    measure_runs(lambda run: measure(run, given.batches, given.batch_size), given)


if __name__ == "__main__":
    main()
