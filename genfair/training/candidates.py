"""Candidates: sampled from the warm model or read from a file, then ranked by quality."""

import json
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TypedDict

from genfair.config.recipe import Recipe
from genfair.data.columns import unique_ids
from genfair.data.tables import read_table
from genfair.errors import InputError
from genfair.files import write_text
from genfair.inference.decoding import Decoding
from genfair.models.protocol import Encoded, TextGenerator
from genfair.models.sampling import Sampler
from genfair.seeds import derive_seed
from genfair.training.quality import Quality


class Ranked(TypedDict):
    """A line of candidates.jsonl: an example's distinct candidates, best first."""

    id: str
    candidates: list[str]
    quality: list[float]


def sample_candidates(
    model: TextGenerator,
    decoding: Decoding,
    sources: Mapping[str, Encoded],
    recipe: Recipe,
    saved: Path | None,
) -> list[list[str]]:
    settings = recipe.candidates

    def sample(ids: list[str], batch: list[Encoded]) -> list[list[str]]:
        seeds = [derive_seed(recipe.training.seed, "candidates", id_) for id_ in ids]
        sampler = Sampler(
            seeds, settings.count, model.max_target_tokens, settings.temperature, settings.top_k
        )
        return model.sample(batch, sampler)

    return decoding.run("candidates", sample, sources, saved)


def read_candidates(path: str, ids: Sequence[str]) -> list[list[str]]:
    """A user's own candidates for each of `ids`. The file may hold other examples too."""
    table = read_table(path, expected=("id", "candidates"))
    remedy = 'Write JSON Lines such as {"id": "7", "candidates": ["One text.", "Another."]}.'
    cells = table.frame[table.require("candidates", remedy)].tolist()
    for position, cell in enumerate(cells):
        if not isinstance(cell, list) or not all(isinstance(text, str) for text in cell):
            raise InputError(f"{table.where(position)}: 'candidates' is not a list of texts. {remedy}")
    by_id = dict(zip(unique_ids(table, table.require("id", remedy)), cells, strict=True))
    if missing := [id_ for id_ in ids if id_ not in by_id]:
        raise InputError(
            f"{table.name} has no candidates for {len(missing)} of the {len(ids)} training examples, such as "
            f"id '{missing[0]}'. Add them, or remove candidates.path to have candidates sampled."
        )
    return [by_id[id_] for id_ in ids]


def rank_candidates(
    ids: Sequence[str], candidates: Sequence[Sequence[str]], references: Sequence[str], quality: Quality
) -> list[Ranked]:
    # Sorted, so that ties in quality fall the same way in whatever order the texts came.
    distinct = [sorted({text.strip() for text in texts}) for texts in candidates]
    repeated = [reference for reference, texts in zip(references, distinct, strict=True) for _ in texts]
    scores = iter(quality([text for texts in distinct for text in texts], repeated)["quality"].tolist())
    ranked = []
    for id_, texts in zip(ids, distinct, strict=True):
        pairs = sorted(zip(texts, islice(scores, len(texts)), strict=True), key=lambda pair: -pair[1])
        ranked.append(
            Ranked(id=id_, candidates=[text for text, _ in pairs], quality=[score for _, score in pairs])
        )
    return ranked


def write_ranked(path: Path, ranked: Sequence[Ranked]) -> None:
    write_text(path, "".join(json.dumps(line) + "\n" for line in ranked))


def read_ranked(path: Path) -> dict[str, Ranked]:
    with path.open("rb") as lines:
        return {line["id"]: line for line in map(json.loads, lines)}
