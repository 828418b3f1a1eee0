"""metrics.jsonl: a line a step. Groups enter here, after the step, and never in training."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from genfair.config.audit import AuditSettings
from genfair.data.groups import Grouping, columns_of, group_rows
from genfair.data.tables import Table
from genfair.fairness.gaps import mfd
from genfair.files import write_text
from genfair.training.checkpoints import Record


class MetricsLog:
    def __init__(self, path: Path, splits: Mapping[str, Table], audit: AuditSettings) -> None:
        self._path, self._min_group = path, audit.min_group
        training, validation = splits["train"], splits["validation"]
        self._row = {id_: row for row, id_ in enumerate(training.text("id"))}
        self._groupings = known_groupings(training, audit.by)
        self._validation_ids = validation.text("id")
        self._validation_groupings = known_groupings(validation, audit.by)

    def rewrite(self, records: Iterable[Record]) -> None:
        """Start again from what is saved, which drops the steps that a stopped run lost."""
        write_text(self._path, "".join(json.dumps(self._line(record)) + "\n" for record in records))

    def append(self, record: Record) -> dict[str, Any]:
        line = self._line(record)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        return line

    def _line(self, record: Record) -> dict[str, Any]:
        rows = [self._row[id_] for id_ in record["selected"]]
        shares = {}
        for grouping in self._groupings:
            members = grouping.members[rows]
            shares[grouping.name] = dict(zip(grouping.names, members.mean(0).tolist(), strict=True))
        line: dict[str, Any] = record | {"selected": len(rows), "selected_share": shares}
        if by_id := line.pop("validation_quality", None):
            quality = np.array([by_id[id_] for id_ in self._validation_ids], dtype=float)
            line["validation_mfd"] = {one.name: self._mfd(quality, one) for one in self._validation_groupings}
        return line

    def _mfd(self, quality: np.ndarray, grouping: Grouping) -> float | None:
        scored = grouping.members.T & ~np.isnan(quality)
        means = [quality[members].mean() for members in scored if members.sum() >= self._min_group]
        return mfd(np.array(means)) if len(means) > 1 else None


def known_groupings(rows: Table, by: Sequence[str]) -> list[Grouping]:
    # An attribute may be known for the test split alone.
    return [
        group_rows(rows, spec) for spec in by if all(_has_values(rows, name) for name in columns_of(spec))
    ]


def _has_values(table: Table, column: str) -> bool:
    return table.find(column) is not None and any(table.text(column))
