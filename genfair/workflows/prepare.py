"""Turn a public data set's files into a table of examples, with splits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from genfair.data.datasets import DATASETS
from genfair.data.groups import group_rows
from genfair.data.splits import SPLITS, assign_splits
from genfair.data.tables import Table, read_table, write_table
from genfair.errors import InputError, suggest
from genfair.files import write_json

EXAMPLES = "examples.jsonl"
SUMMARY = "prepare.json"


def prepare(dataset: str, sources: Sequence[str | Path], out: str | Path, seed: int = 0) -> dict[str, Any]:
    """Write `examples.jsonl` and `prepare.json` into `out`, and return the content of the latter."""
    if dataset not in DATASETS:
        raise InputError(f"There is no data set '{dataset}'. {suggest(dataset, DATASETS)}")
    out = Path(out)
    if out.is_file():
        raise InputError(f"{out} is a file. Give --out a folder.")
    if (out / EXAMPLES).exists() and not (out / SUMMARY).exists():
        raise InputError(
            f"{out / EXAMPLES} was not made by prepare, so it is kept. Give --out another folder."
        )
    definition = DATASETS[dataset]
    extract = definition.extract([Path(source) for source in sources])
    table = read_table(extract.examples)
    splits = assign_splits(table, seed, definition.shares)
    table = table.with_columns({"split": splits})
    summary = {
        "format": 1,
        "dataset": dataset,
        "credit": definition.credit,
        "seed": seed,
        "sources": extract.hashes,
        "rows": len(table),
        "dropped": extract.dropped,
        "splits": {split: splits.count(split) for split in SPLITS},
        "groups": dict(_group_sizes(table, spec) for spec in definition.by),
    }
    # The summary goes first, so that a stopped run never leaves examples that look like the user's own.
    try:
        write_json(out / SUMMARY, summary)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Give --out another folder.") from None
    write_table(table.frame, out / EXAMPLES)
    return summary


def _group_sizes(table: Table, spec: str) -> tuple[str, dict[str, dict[str, int]]]:
    grouping = group_rows(table, spec)
    splits = np.array(table.text("split"))
    rows = dict(zip(grouping.labels, grouping.members.T, strict=True))
    rows["unknown"] = ~grouping.members.any(axis=1)
    return grouping.name, {
        label: {split: int((inside & (splits == split)).sum()) for split in SPLITS}
        for label, inside in rows.items()
    }
