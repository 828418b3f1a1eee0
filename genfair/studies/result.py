"""What `study` returns, and the files that it saves."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from genfair.auditing.views.result_view import Json
from genfair.files import read_json, write_json
from genfair.report.document import Document
from genfair.runs.result import FORMAT, VIEWS, Result, interval_columns
from genfair.studies.views import study_document
from genfair.studies.views.view import StudyView, figures


class Study(Result):
    """The result of `genfair.study`."""

    kind = "study"
    files = ("study.json", "compare.json", *VIEWS)

    @property
    def failed_runs(self) -> list[str]:
        """The names of the runs that failed. Calling `study` again retries them."""
        return [run["name"] for run in self._data["runs"] if run["status"] == "failed"]

    def to_frame(self) -> pd.DataFrame:
        """A row for each arm, attribute and metric. Changes are from the baseline on that arm's own runs."""
        return pd.DataFrame(
            {"arm": name, "attribute": attribute, "metric": metric, **_row(arm, attribute, metric)}
            for name, arm in self._data["arms"].items()
            if arm["audit"]
            for attribute in self._data["attributes"]
            for metric in arm["audit"]["overall"]
        )

    @classmethod
    def _wrote(cls, path: Path) -> bool:
        if path.name != "compare.json":
            return super()._wrote(path)
        # By its own content, since a published folder may leave out the large study.json.
        with suppress(OSError, ValueError, KeyError, TypeError):
            data = read_json(path)
            return data["format"] == FORMAT and "primary" in data
        return False

    def _document(self) -> Document:
        return study_document(self._data)

    def _write_data(self, folder: Path) -> None:
        super()._write_data(folder)
        if primary := StudyView(self._data).primary():
            write_json(folder / "compare.json", primary)
        else:
            (folder / "compare.json").unlink(missing_ok=True)


def _row(arm: Json, attribute: str, metric: str) -> dict[str, Any]:
    own = figures(arm["audit"], attribute, metric)
    groups = arm["audit"]["attributes"][attribute]["groups"]
    row = {
        "exploratory": arm["exploratory"],
        "rows": arm["audit"]["rows"],
        "overall": arm["audit"]["overall"][metric],
        "worst_group": own["worst_group"],
        "worst_score": groups[own["worst_group"]]["scores"][metric] if own["worst_group"] else None,
        "mfd": own["mfd"],
        **interval_columns("mfd_", own["mfd_ci"]),
        "adjusted_mfd": own["adjusted_mfd"],
        **{key: (own["by_example"] or {}).get(key) for key in ("wasserstein", "random_pairing")},
        "gap_verdict": own["verdict"],
    }
    if comparison := arm["comparison"]:
        result = figures(comparison, attribute, metric)
        for name, change in (("overall", comparison["overall"][metric]), ("mfd", result["mfd"])):
            row |= {f"{name}_change": change["change"], **interval_columns(f"{name}_change_", change["ci"])}
        row |= {key: result[key] for key in ("p", "p_holm", "verdict")}
    return row
