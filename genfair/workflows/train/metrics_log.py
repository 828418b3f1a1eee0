"""metrics.jsonl: a line a step. Groups enter here, after the step, and never in training."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from genfair.data.groups import Grouping, columns_of, group_rows
from genfair.data.tables import Table
from genfair.files import write_text
from genfair.training.checkpoints import Record


class MetricsLog:
    def __init__(self, path: Path, training_rows: Table, by: Sequence[str]) -> None:
        self._path = path
        self._row = {id_: row for row, id_ in enumerate(training_rows.text("id"))}
        self._groupings = known_groupings(training_rows, by)

    def rewrite(self, records: Iterable[Record]) -> None:
        """Start again from what is saved, which drops the steps that a stopped run lost."""
        write_text(self._path, "".join(map(self._line, records)))

    def append(self, record: Record) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(self._line(record))

    def _line(self, record: Record) -> str:
        rows = [self._row[id_] for id_ in record["selected"]]
        shares = {}
        for grouping in self._groupings:
            members = grouping.members[rows]
            shares[grouping.name] = dict(zip(grouping.labels, members.mean(0).tolist(), strict=True))
        return json.dumps(record | {"selected": len(rows), "selected_share": shares}) + "\n"


def known_groupings(rows: Table, by: Sequence[str]) -> list[Grouping]:
    # An attribute may be known for the test split alone.
    return [
        group_rows(rows, spec) for spec in by if all(_has_values(rows, name) for name in columns_of(spec))
    ]


def _has_values(table: Table, column: str) -> bool:
    return table.find(column) is not None and any(table.text(column))
