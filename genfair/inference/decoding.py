"""Decode many sources: in batches of similar length, over all ranks, and resumably."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Generic, TypeVar, cast

import torch

from genfair.config.recipe import GenerationSettings, Precision
from genfair.data.finish_reasons import LENGTH, STOP, Completion
from genfair.devices import fits_in_memory
from genfair.distributed.faults import RERUN_WITH_SETTING, Signals, explaining_out_of_memory
from genfair.distributed.ranks import Ranks
from genfair.distributed.zero import ready_to_decode
from genfair.errors import InputError
from genfair.files import content_hash, read_json, write_json
from genfair.metrics.consensus import most_agreed
from genfair.metrics.quality import Quality
from genfair.models.footprint import Footprint
from genfair.models.lockstep import is_in_lockstep
from genfair.models.protocol import Encoded, Predictor, TextGenerator
from genfair.models.sampling import Sampler
from genfair.progress import progress
from genfair.seeds import derive_seed

Item = TypeVar("Item")
Model = TypeVar("Model", bound=Predictor)
Output = TypeVar("Output")
Decode = Callable[[list[str], list[Encoded]], list[Output]]

# By whether the device is a GPU. Larger batches are no faster, and a signal waits for the batch to end.
_LARGEST_BATCH = {False: 128, True: 1024}
# A batch has at most this many times as many sequences, so that its memory does not grow with the samples.
_SEQUENCES_PER_SOURCE = 8
_NO_GATHER = f"Set generation.gather=false (--no-gather). {RERUN_WITH_SETTING}"
_SMALLER_MODEL = "Use fewer beams or tokens, the precision bf16, or 4-bit weights, in a new --out."


@dataclass(frozen=True)
class Decoding(Generic[Model]):
    model: Model
    settings: GenerationSettings
    ranks: Ranks
    signals: Signals
    quality: Quality | None = None
    """What decides a consensus, where the settings ask for one."""

    def run(
        self,
        title: str,
        decode: Decode[Output],
        sources: Mapping[str, Encoded],
        saved: Path | None = None,
        sequences: int | None = None,
    ) -> list[Output]:
        """`decode(ids, sources)` for every source, in their order. Finished batches are kept in `saved`.

        `sequences` is how many a source grows at once, if that is not the number of beams.
        """
        ranks = self.ranks
        outputs: dict[str, Output] = ranks.on_main(lambda: _read_parts(saved) if saved else {})
        # Longest first, so that a batch too large for memory shows at once.
        remaining = sorted(sources.keys() - outputs.keys(), key=lambda id_: (-sources[id_].size, id_))
        with (
            explaining_out_of_memory("gathering the weights", _NO_GATHER),
            ready_to_decode(self.model.eval(), ranks, self.settings.gather),
            progress(title, len(sources), len(outputs)) as advance,
        ):
            size = batch_sizer(self.model, self.settings, ranks.precision, ranks.room(), sequences)
            batches = _own_batches(remaining, lambda id_: size(sources[id_]), ranks)
            fetched = ((ids, [sources[id_].fetch() for id_ in ids]) for ids in batches)
            halving = _Halving(decode, ranks)
            for ids, batch in prefetch(fetched):
                if not ids and is_in_lockstep():
                    halving(remaining[-1:], [sources[remaining[-1]]])
                part = dict(ranks.gather(list(zip(ids, halving(ids, batch), strict=True))))
                if saved and ranks.is_main:
                    write_json(saved / f"part-{content_hash(list(part))[:16]}.json", part)
                outputs |= part
                advance(len(part))
                self.signals.check(ranks)
        return [outputs[id_] for id_ in sources]

    def complete(self, sources: Mapping[str, Encoded], saved: Path | None) -> list[Completion]:
        """Each source's output, and how it ended."""
        if self.settings.consensus:
            return self._by_consensus(sources, saved)

        def decode(_: list[str], batch: list[Encoded]) -> list[Completion | str]:
            outputs = self.model.decode(batch, self.settings)
            return [Completion(text, LENGTH if hit_limit else STOP) for text, hit_limit in outputs]

        # The first release stored the text alone.
        stored = self.run("predict", decode, sources, saved)
        return [Completion(each) if isinstance(each, str) else Completion(*each) for each in stored]

    def _by_consensus(self, sources: Mapping[str, Encoded], saved: Path | None) -> list[Completion]:
        model, count, quality = self.model, self.settings.consensus, self.quality
        assert isinstance(model, TextGenerator)
        assert quality is not None
        steps = self.settings.max_tokens or model.max_target_tokens
        temperature, top_k = quality.settings.temperature, quality.settings.top_k

        def sample(ids: list[str], batch: list[Encoded]) -> list[list[str]]:
            # One seed for all, so that an output follows from its source alone, as a search's does.
            return model.sample(batch, Sampler([0] * len(ids), count, steps, temperature, top_k))

        samples = self.run("predict", sample, sources, saved, count)
        corpus = [row[0] for row in samples]
        texts = self.ranks.map(lambda part: most_agreed(part, quality, corpus), samples)
        # Samples come as text, so their length in tokens is all that tells of the limit.
        return [
            Completion(text, LENGTH if text in row and (target.truncated or target.size >= steps) else STOP)
            for text, row, target in zip(texts, samples, model.encode_targets(texts), strict=True)
        ]


def sample_texts(
    decoding: Decoding[TextGenerator],
    sources: Mapping[str, Encoded],
    saved: Path | None,
    samples: int,
    temperature: float,
    top_k: int,
    seed: int,
    max_tokens: int | None = None,
) -> list[list[str]]:
    """Each source's samples, which follow from `seed` and its id alone."""
    model, steps = decoding.model, max_tokens or decoding.model.max_target_tokens

    def sample(ids: list[str], batch: list[Encoded]) -> list[list[str]]:
        seeds = [derive_seed(seed, "candidates", id_) for id_ in ids]
        return model.sample(batch, Sampler(seeds, samples, steps, temperature, top_k))

    return decoding.run("candidates", sample, sources, saved, samples)


def batch_sizer(
    model: Predictor, settings: GenerationSettings, precision: Precision, room: int, sequences: int | None
) -> Callable[[Encoded], int]:
    """From a batch's longest source to its number of sources. Under `auto`, as many as fit in `room`."""
    if (fixed := settings.batch_size) != "auto":
        return lambda _: fixed
    footprint, largest = Footprint.of(model, precision), _LARGEST_BATCH[model.device.type == "cuda"]
    sequences, tokens = sequences or settings.beams, settings.max_tokens or model.max_target_tokens
    largest = min(largest, largest * _SEQUENCES_PER_SOURCE // sequences)
    return lambda source: max(
        min(room // footprint.of_decoding(model, source, sequences, tokens), largest), 1
    )


def _own_batches(ids: list[str], size: Callable[[str], int], ranks: Ranks) -> Iterator[list[str]]:
    """This rank's batches. All ranks get equally many, so some may be empty."""
    first = 0
    while first < len(ids):
        last = first + size(ids[first]) * ranks.count
        yield ids[first + ranks.index : last : ranks.count]
        first = last


class _Halving(Generic[Output]):
    """Decodes a batch in parts, which are halved for good whenever one runs out of memory."""

    def __init__(self, decode: Decode[Output], ranks: Ranks) -> None:
        self._decode, self._ranks, self._size = decode, ranks, sys.maxsize

    def __call__(self, ids: list[str], sources: list[Encoded]) -> list[Output]:
        outputs: list[Output] = []

        @torch.no_grad()
        def decode_next_part() -> None:
            part = slice(len(outputs), len(outputs) + self._size)
            with self._ranks.autocast():
                outputs.extend(self._decode(ids[part], sources[part]))

        while len(outputs) < len(ids):
            if not fits_in_memory(decode_next_part):
                self._halve(min(self._size, len(ids) - len(outputs)))
        return outputs

    def _halve(self, failed: int) -> None:
        if failed == 1:
            remedy = _NO_GATHER if self._ranks.sharding else _SMALLER_MODEL
            raise InputError(f"Out of memory while decoding, even for a single source. {remedy}")
        if is_in_lockstep():
            raise InputError(
                "Out of memory in a batch that ZeRO's ranks decode together, so they cannot go on. Set "
                f"generation.batch_size (--batch-size) to {failed // 2}. {RERUN_WITH_SETTING}"
            )
        self._size = failed // 2
        self._ranks.warn(f"A batch of {failed} ran out of memory, so decoding goes on with {self._size}.")


def prefetch(items: Iterable[Item]) -> Iterator[Item]:
    """Yield each item only once the next has been made, so that the next one's images load meanwhile."""
    return (cast(Item, item) for item, _ in pairwise(chain(items, [None])))


def _read_parts(folder: Path) -> dict[str, Output]:
    outputs: dict[str, Output] = {}
    for path in folder.glob("part-*.json"):
        # The rows of a damaged part are decoded again.
        with suppress(ValueError, TypeError):
            outputs |= read_json(path)
    return outputs
