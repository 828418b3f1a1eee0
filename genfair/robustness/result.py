"""What `stress` returns, and the files that it saves."""

from typing import Any

import pandas as pd

from genfair.report.document import Document
from genfair.robustness.pairs import PairedOutputs
from genfair.robustness.verdicts import StressTest
from genfair.robustness.views import stress_document
from genfair.runs.result import VIEWS, ResultWithTable, interval_columns

PAIR_COLUMNS = ["test", "id", "variant", "value", "gained", "lost"]
_FLAT = ("name", "verdict", "measure", "expect", "threshold", "estimate")
_SIZES = ("pairs", "cases", "patients", "patients_needed")


class Stress(ResultWithTable):
    """The result of `genfair.stress`. `pairs` has a row for each pair of each test."""

    kind, table_name = "stress", "pairs"
    files = ("stress.json", "pairs.csv", *VIEWS)
    pairs: pd.DataFrame | None

    def to_frame(self) -> pd.DataFrame:
        """A row for each test."""
        return pd.DataFrame(
            {key: test[key] for key in _FLAT}
            | interval_columns("", test["bounds"])
            | {key: test[key] for key in _SIZES}
            | test["left_out"]
            for test in self._data["tests"]
        )

    @staticmethod
    def _is_our_header(header: list[str], data: dict[str, Any]) -> bool:
        return header[: len(PAIR_COLUMNS)] == PAIR_COLUMNS

    @staticmethod
    def _number_columns(data: dict[str, Any]) -> list[str]:
        return ["value"] if any(test["pairs"] for test in data["tests"]) else []

    def _document(self) -> Document:
        return stress_document(self._data)


def pair_table(outputs: PairedOutputs, tests: list[StressTest], *, keep_texts: bool) -> pd.DataFrame:
    """The content of pairs.csv."""
    ids, pairs = outputs.cohort.table.text("id"), [pair for test in tests for pair in test.pairs]
    rows = []
    for test in tests:
        values = test.values.by_pair, test.values.finding_names("gained"), test.values.finding_names("lost")
        for pair, *cells in zip(test.pairs, *values, strict=True):
            rows.append((test.entry["name"], ids[pair.case], pair.variant, *cells))
    table = pd.DataFrame(rows, columns=PAIR_COLUMNS)
    for column in ("source", "prediction"):
        if keep_texts and outputs.table.find(column):
            texts = outputs.table.text(column)
            table[f"{column}_before"] = [texts[pair.before] for pair in pairs]
            table[f"{column}_after"] = [texts[pair.after] for pair in pairs]
    return table
