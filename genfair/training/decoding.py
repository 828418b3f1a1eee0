"""Decode many sources: in batches of like length, over all ranks, and resumably."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import torch

from genfair.files import content_hash, read_json, write_json
from genfair.models.protocol import Encoded
from genfair.progress import progress
from genfair.training.prefetch import one_ahead
from genfair.training.ranks import Ranks

Output = TypeVar("Output")


def decode_all(
    decode: Callable[[list[str], list[Encoded]], list[Output]],
    sources: Mapping[str, Encoded],
    ranks: Ranks,
    batch_size: int,
    title: str,
    saved: Path | None = None,
) -> list[Output]:
    """`decode(ids, sources)` for every source, in their order. Finished batches are kept in `saved`."""
    outputs: dict[str, Output] = ranks.on_main(lambda: _read_parts(saved) if saved else {})
    # Longest first, so that a batch too large for memory fails at once.
    remaining = sorted(sources.keys() - outputs.keys(), key=lambda id_: (-sources[id_].size, id_))
    with progress(title, len(sources), len(outputs)) as advance:
        fetched = ((ids, [sources[id_].fetch() for id_ in ids]) for ids in ranks.deal(remaining, batch_size))
        for ids, batch in one_ahead(fetched):
            with torch.no_grad(), ranks.autocast():
                decoded = decode(ids, batch) if ids else []
            part = dict(ranks.gather(list(zip(ids, decoded, strict=True))))
            if saved and ranks.is_main:
                write_json(saved / f"part-{content_hash(list(part))[:16]}.json", part)
            outputs |= part
            advance(len(part))
    return [outputs[id_] for id_ in sources]


def _read_parts(folder: Path) -> dict[str, Output]:
    return {id_: output for path in folder.glob("part-*.json") for id_, output in read_json(path).items()}
