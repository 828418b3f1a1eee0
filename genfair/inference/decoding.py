"""Decode many sources: in batches of similar length, over all ranks, and resumably."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Generic, TypeVar, cast

import torch

from genfair.config.recipe import GenerationSettings
from genfair.distributed.faults import RERUN_WITH_SETTING, Signals, explaining_out_of_memory
from genfair.distributed.ranks import Ranks
from genfair.distributed.zero import ready_to_decode
from genfair.files import content_hash, read_json, write_json
from genfair.models.lockstep import is_in_lockstep
from genfair.models.protocol import Encoded, Predictor
from genfair.progress import progress

Item = TypeVar("Item")
Model = TypeVar("Model", bound=Predictor)
Output = TypeVar("Output")


@dataclass(frozen=True)
class Decoding(Generic[Model]):
    model: Model
    settings: GenerationSettings
    ranks: Ranks
    signals: Signals

    def run(
        self,
        title: str,
        decode: Callable[[list[str], list[Encoded]], list[Output]],
        sources: Mapping[str, Encoded],
        saved: Path | None = None,
    ) -> list[Output]:
        """`decode(ids, sources)` for every source, in their order. Finished batches are kept in `saved`."""
        ranks, size = self.ranks, self.settings.batch_size
        outputs: dict[str, Output] = ranks.on_main(lambda: _read_parts(saved) if saved else {})
        # Longest first, so that a batch too large for memory fails at once.
        remaining = sorted(sources.keys() - outputs.keys(), key=lambda id_: (-sources[id_].size, id_))
        fetched = ((ids, [sources[id_].fetch() for id_ in ids]) for ids in ranks.shard(remaining, size))
        remedy = f"Lower generation.batch_size (--batch-size) from {size}"
        remedy += ", or set generation.gather=false (--no-gather)." if ranks.sharding else "."
        with (
            explaining_out_of_memory("decoding", f"{remedy} {RERUN_WITH_SETTING}"),
            ready_to_decode(self.model.eval(), ranks, self.settings.gather),
            progress(title, len(sources), len(outputs)) as advance,
        ):
            for ids, batch in prefetch(fetched):
                with torch.no_grad(), ranks.autocast():
                    if not ids and is_in_lockstep():
                        decode(remaining[-1:], [sources[remaining[-1]]])
                    decoded = decode(ids, batch) if ids else []
                part = dict(ranks.gather(list(zip(ids, decoded, strict=True))))
                if saved and ranks.is_main:
                    write_json(saved / f"part-{content_hash(list(part))[:16]}.json", part)
                outputs |= part
                advance(len(part))
                self.signals.check(ranks)
        return [outputs[id_] for id_ in sources]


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
