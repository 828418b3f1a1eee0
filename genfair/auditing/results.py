"""What `audit` and `compare` return, and the files that it saves."""

import csv
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd

from genfair.auditing.views.audit import audit_document
from genfair.auditing.views.compare import comparison_document
from genfair.data.cells import unescape_formula
from genfair.data.tables import read_table, write_table
from genfair.report.document import Document
from genfair.runs.result import VIEWS, Location, Result

SCORES = "scores.csv"


class _ByAttribute(Result):
    def to_frame(self) -> pd.DataFrame:
        """A row for each attribute and metric. With no attributes, a row for each metric's overall score."""
        attributes = self._data["attributes"]
        rows = [
            {"attribute": name, "metric": metric, **self._overall(metric), **self._figures(result)}
            for name, attribute in attributes.items()
            for metric, result in attribute["metrics"].items()
        ]
        return pd.DataFrame(
            rows or [{"metric": metric, **self._overall(metric)} for metric in self._data["overall"]]
        )

    @abstractmethod
    def _overall(self, metric: str) -> dict[str, Any]: ...

    @abstractmethod
    def _figures(self, result: dict[str, Any]) -> dict[str, Any]: ...


class Audit(_ByAttribute):
    """The result of `genfair.audit`. `scores` has a row for each example, and is None if shareable."""

    kind = "audit"
    files = ("audit.json", SCORES, *VIEWS)

    def __init__(
        self, data: dict[str, Any], inputs: Sequence[Path] = (), scores: pd.DataFrame | None = None
    ) -> None:
        super().__init__(data, inputs)
        self.scores = scores

    @classmethod
    def load(cls, folder: Location) -> Self:
        result, path = super().load(folder), Path(folder).expanduser() / SCORES
        if path.is_file() and cls._wrote(path):
            table = read_table(path)
            result.scores = table.frame.assign(
                **{name: table.numbers(name) for name in result._data["overall"]}
            )
        return result

    @classmethod
    def _wrote(cls, path: Path) -> bool:
        if path.name != SCORES:
            return super()._wrote(path)
        # A table can carry no signature. It is ours if it has the columns of the audit beside it.
        saved = cls._saved(path.parent)
        if saved is None or saved["settings"]["shareable"] or not path.is_file():
            return False
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            header = [unescape_formula(title) for title in next(csv.reader(file), [])]
        return header[:1] == ["id"] and header[-len(saved["overall"]) :] == list(saved["overall"])

    def _write_data(self, folder: Path) -> None:
        # In this order, a run that is stopped never leaves the scores of one audit beside another's JSON.
        (folder / SCORES).unlink(missing_ok=True)
        super()._write_data(folder)
        if self.scores is not None:
            write_table(self.scores, folder / SCORES)

    def _document(self) -> Document:
        return audit_document(self._data)

    def _overall(self, metric: str) -> dict[str, Any]:
        return {"overall": self._data["overall"][metric]}

    def _figures(self, result: dict[str, Any]) -> dict[str, Any]:
        low, high = result["mfd_ci"] or (None, None)
        flat = (
            "chance_mfd",
            "adjusted_mfd",
            "wasserstein",
            "random_pairing",
            "worst_group",
            "p",
            "p_holm",
            "verdict",
            "within_margin",
        )
        return {"mfd": result["mfd"], "mfd_low": low, "mfd_high": high} | {key: result[key] for key in flat}


class Comparison(_ByAttribute):
    """The result of `genfair.compare`."""

    kind = "compare"
    files = ("compare.json", *VIEWS)

    def _document(self) -> Document:
        return comparison_document(self._data)

    def _overall(self, metric: str) -> dict[str, Any]:
        return _flat_change("overall", self._data["overall"][metric])

    def _figures(self, result: dict[str, Any]) -> dict[str, Any]:
        return {
            **_flat_change("mfd", result["mfd"]),
            "worst_group": result["worst_group"]["name"],
            **_flat_change("worst_group", result["worst_group"]),
            **{key: result[key] for key in ("p", "p_holm", "verdict")},
        }


def _flat_change(prefix: str, change: dict[str, Any]) -> dict[str, Any]:
    low, high = change["ci"] or (None, None)
    figures = {key: change[key] for key in ("baseline", "treated", "change")} | {"low": low, "high": high}
    return {f"{prefix}_{key}": value for key, value in figures.items()}
