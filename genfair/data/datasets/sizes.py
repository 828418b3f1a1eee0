"""The sizes of splits and groups, counted as examples stream past."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from genfair.data import names
from genfair.data.cells import as_text
from genfair.data.datasets.base import Row
from genfair.data.groups import columns_of, group_rows
from genfair.data.splits import SPLITS
from genfair.data.tables import read_table


class SizeCounter:
    """It counts each combination of attributes, so its memory does not grow with the rows."""

    def __init__(self, by: Sequence[str], columns: Iterable[str]) -> None:
        wanted = names.keys(column for spec in by for column in columns_of(spec)) | {"split"}
        self.rows = dict.fromkeys(SPLITS, 0)
        self._by = by
        self._columns = [title for title in columns if names.key(title) in wanted]
        self._combinations: Counter[tuple[str, ...]] = Counter()
        self._patients: dict[str, set[str | None]] = {split: set() for split in SPLITS}

    def counting(self, examples: Iterable[Row]) -> Iterator[Row]:
        for example in examples:
            self.rows[example["split"]] += 1
            self._combinations[tuple(as_text(example[title]) for title in self._columns)] += 1
            self._patients[example["split"]].add(example.get("patient_id"))
            yield example

    def patients(self) -> dict[str, int] | None:
        """The number of known patients in each split, or None if no example names one."""
        counts = {split: len(patients - {None}) for split, patients in self._patients.items()}
        return counts if any(counts.values()) else None

    def groups(self) -> dict[str, dict[str, dict[str, int]]]:
        """Rows, by attribute, group and split."""
        table = read_table(pd.DataFrame(list(self._combinations), columns=self._columns, dtype=object))
        splits, rows = np.array(table.text("split")), np.array(list(self._combinations.values()))
        sizes = {}
        for spec in self._by:
            grouping = group_rows(table, spec)
            members = dict(zip(grouping.names, grouping.members.T, strict=True))
            members["unknown"] = ~grouping.members.any(axis=1)
            sizes[grouping.name] = {
                label: {split: int(rows[inside & (splits == split)].sum()) for split in SPLITS}
                for label, inside in members.items()
            }
        return sizes
