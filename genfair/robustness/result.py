"""What `stress` returns, and the files that it saves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd

from genfair.data.tables import read_table, write_table
from genfair.report.document import Document
from genfair.robustness.views import stress_document
from genfair.runs.result import VIEWS, Location, Result

PAIRS = "pairs.csv"
PAIR_COLUMNS = ["test", "id", "variant", "value", "gained", "lost"]
_FLAT = ("name", "verdict", "measure", "expect", "threshold", "estimate")
_SIZES = ("pairs", "cases", "patients", "patients_needed")


class Stress(Result):
    """The result of `genfair.stress`. `pairs` has a row for each pair of each test."""

    kind = "stress"
    files = ("stress.json", PAIRS, *VIEWS)

    def __init__(
        self, data: dict[str, Any], inputs: Sequence[Path] = (), pairs: pd.DataFrame | None = None
    ) -> None:
        super().__init__(data, inputs)
        self.pairs = pairs

    def to_frame(self) -> pd.DataFrame:
        """A row for each test."""
        return pd.DataFrame(
            {key: test[key] for key in _FLAT}
            | dict(zip(("low", "high"), test["bounds"] or (None, None), strict=True))
            | {key: test[key] for key in _SIZES}
            | test["left_out"]
            for test in self._data["tests"]
        )

    @classmethod
    def load(cls, folder: Location) -> Self:
        result, path = super().load(folder), Path(folder).expanduser() / PAIRS
        if cls._wrote(path) and any(test["pairs"] for test in result._data["tests"]):
            table = read_table(path)
            result.pairs = table.frame.assign(value=table.numbers("value"))
        return result

    @classmethod
    def _wrote(cls, path: Path) -> bool:
        if path.name != PAIRS or not path.is_file():
            return super()._wrote(path)
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.readline().startswith(",".join(PAIR_COLUMNS)) and cls._saved(path.parent) is not None

    def _write_data(self, folder: Path) -> None:
        # In this order, a run that is stopped never leaves one test's pairs beside another's JSON.
        (folder / PAIRS).unlink(missing_ok=True)
        super()._write_data(folder)
        if self.pairs is not None:
            write_table(self.pairs, folder / PAIRS)

    def _document(self) -> Document:
        return stress_document(self._data)
