"""What `audit` and `compare` return."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from genfair.auditing.views.audit import audit_document
from genfair.auditing.views.compare import comparison_document
from genfair.report.document import Document
from genfair.runs.result import VIEWS, Result, ResultWithTable, interval_columns

Fields = dict[str, Any]

_DISTANCES = ("chance_mfd", "adjusted_mfd", "wasserstein", "random_pairing")
_TEST = ("p", "p_holm", "verdict")


class Audit(ResultWithTable):
    """The result of `genfair.audit`. `scores` has a row for each example, and is None if shareable."""

    kind, table_name = "audit", "scores"
    files = ("audit.json", "scores.csv", *VIEWS)
    scores: pd.DataFrame | None

    def to_frame(self) -> pd.DataFrame:
        """A row for each attribute and metric. With no attributes, a row for each metric's overall score."""

        def figures(result: Fields) -> Fields:
            others = {key: result[key] for key in (*_DISTANCES, "worst_group", *_TEST, "within_margin")}
            return {"mfd": result["mfd"], **interval_columns("mfd_", result["mfd_ci"]), **others}

        return _by_attribute(self._data, lambda score: {"overall": score}, figures)

    def _document(self) -> Document:
        return audit_document(self._data)

    @staticmethod
    def _is_our_header(header: list[str], data: Fields) -> bool:
        metrics = list(data["overall"])
        return not data["settings"]["shareable"] and header[:1] + header[-len(metrics) :] == ["id", *metrics]

    @staticmethod
    def _number_columns(data: Fields) -> list[str]:
        return list(data["overall"])


class Comparison(Result):
    """The result of `genfair.compare`."""

    kind = "compare"
    files = ("compare.json", *VIEWS)

    def to_frame(self) -> pd.DataFrame:
        """A row for each attribute and metric. With no attributes, a row for each metric's overall change."""

        def figures(result: Fields) -> Fields:
            worst, test = result["worst_group"], {key: result[key] for key in _TEST}
            mfd = _change("mfd", result["mfd"])
            return {**mfd, "worst_group": worst["name"], **_change("worst_group", worst), **test}

        return _by_attribute(self._data, lambda change: _change("overall", change), figures)

    def _document(self) -> Document:
        return comparison_document(self._data)


def _by_attribute(
    data: Fields, overall: Callable[[Any], Fields], figures: Callable[[Fields], Fields]
) -> pd.DataFrame:
    rows = {metric: {"metric": metric, **overall(each)} for metric, each in data["overall"].items()}
    by_attribute = [
        {"attribute": name, **rows[metric], **figures(result)}
        for name, attribute in data["attributes"].items()
        for metric, result in attribute["metrics"].items()
    ]
    return pd.DataFrame(by_attribute or list(rows.values()))


def _change(name: str, change: Fields) -> Fields:
    figures = {f"{name}_{key}": change[key] for key in ("baseline", "treated", "change")}
    return figures | interval_columns(f"{name}_", change["ci"])
