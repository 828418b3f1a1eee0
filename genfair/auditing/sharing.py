"""`--shareable`: results in which no figure, and no difference of figures, describes a few patients.

Blanking a small cell is not enough, since a total less the other cells gives it back. So cells are suppressed
before anything is computed. A small group joins the rows of unknown group, and rows that subtraction could
still single out are left out of every figure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from genfair.auditing.cohort import Cohort
from genfair.auditing.disclosure import exposed_rows
from genfair.data.groups import Grouping
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness.inputs import Bools, Ints

# The fewest patients that a shareable result describes, as in the cell size rule for Medicare data.
SMALLEST_CELL = 11


@dataclass(frozen=True, eq=False)
class Suppression:
    cohort: Cohort
    tables: list[Table]
    groups: dict[str, int]  # How many groups of each attribute were suppressed.
    withheld: bool  # Whether any row, or any of a row's scores, was left out.

    @property
    def hides_anything(self) -> bool:
        return self.withheld or any(self.groups.values())


def suppress(cohort: Cohort, tables: Sequence[Table], score_columns: Sequence[str]) -> Suppression:
    """`tables` holds each system's rows, in the cohort's order."""
    kept = _safe_rows(cohort, np.full(len(cohort.table), True), merge_small=True)
    if not kept.any():
        raise InputError(
            f"--shareable suppresses every cell of fewer than {SMALLEST_CELL} patients, and here that leaves "
            "nothing. Use more rows or fewer groups."
        )
    safe = cohort.take(kept)
    safe = replace(
        safe, groupings={name: _large_groups(each, safe.clusters) for name, each in safe.groupings.items()}
    )
    tables, withheld = [table.take(kept) for table in tables], not kept.all()
    # A column with blanks has cells of its own: a group of 50 may have a score for only two.
    for column in score_columns:
        values = [table.numbers(column) for table in tables]
        scored = np.asarray(~np.isnan(values).any(axis=0))
        shown = _safe_rows(safe, scored, merge_small=False)
        withheld |= bool((shown != scored).any())
        tables = [
            table.with_columns({table.require(column): np.where(shown, each, np.nan).tolist()})
            for table, each in zip(tables, values, strict=True)
        ]
    groups = {
        name: len(each.names) - len(safe.groupings[name].names) for name, each in cohort.groupings.items()
    }
    return Suppression(safe, tables, groups, withheld)


def redact(data: dict[str, Any], suppression: Suppression) -> None:
    """Take out of a result what is not an aggregate: ids, paths, rare spellings and counts of findings."""
    audits = data["systems"].values() if "systems" in data else [data]
    for name, attribute in (item for each in audits for item in each["attributes"].items()):
        attribute |= {"merged": {}, "suppressed": suppression.groups[name]}
        for group in attribute["groups"].values():
            if any(0 < group["n"] - count < SMALLEST_CELL for count in group.get("scored", {}).values()):
                group["scored"] = None
        for result in attribute["metrics"].values():
            if "unshared" in result:
                result["unshared"] = None
    for key in {"worst_cases", "dropped", "missed_findings"} & data.keys():
        data[key] = None
    for system in data.get("systems", {}).values():
        system["findings"] = None
    if clinical := data.get("clinical"):
        groups = [entry for each in clinical["attributes"].values() for entry in each.values()]
        for entry in (clinical["overall"], *groups):
            entry |= {"any_finding": None, "observations": None}
    for key in ("settings", "provenance"):
        data[key] = _without_paths(data[key])
    if suppression.withheld:
        data["warnings"].append(
            f"Rows that subtraction could have traced to fewer than {SMALLEST_CELL} patients are left out of "
            "every figure, so this result can differ from that of the full data."
        )


def can_publish(cohort: Cohort, rows: Bools) -> bool:
    """Whether the number of these rows, in all and in each group, singles out no few patients."""
    return bool((_safe_rows(cohort, rows, merge_small=False) == rows).all())


def _safe_rows(cohort: Cohort, rows: Bools, *, merge_small: bool) -> Bools:
    """Leaving rows out makes other cells smaller, so repeat until none is exposed."""
    rows = rows.copy()
    while rows.any():
        part = cohort.take(rows)
        groupings = [
            _large_groups(each, part.clusters) if merge_small else each for each in part.groupings.values()
        ]
        exposed = exposed_rows(_published(groupings, len(part.table)), part.clusters, SMALLEST_CELL)
        if not exposed.any():
            break
        rows[np.flatnonzero(rows)[exposed]] = False
    return rows


def _large_groups(grouping: Grouping, clusters: Ints) -> Grouping:
    large = np.flatnonzero(_patients(grouping.members, clusters) >= SMALLEST_CELL)
    return replace(
        grouping,
        names=tuple(grouping.names[index] for index in large),
        parts=tuple(grouping.parts[index] for index in large),
        members=grouping.members[:, large],
    )


def _published(groupings: Sequence[Grouping], rows: int) -> Bools:
    """The sets of rows whose sums a reader has: all, each group, and those in no group or in several."""
    cells = [np.full(rows, True)]
    for grouping in groupings:
        memberships = grouping.members.sum(axis=1)
        cells += [*grouping.members.T, memberships == 0, memberships > 1]
    return np.column_stack(cells)


def _patients(members: Bools, clusters: Ints) -> Ints:
    row, column = np.nonzero(members)
    width = max(members.shape[1], 1)
    return np.bincount(np.unique(clusters[row] * width + column) % width, minlength=members.shape[1])


_PATH_KEYS = ("file", "examples", "reference", "labeler", "labeler_weights", "source")


def _without_paths(value: Any, key: str = "") -> Any:
    """A recipe is full of paths, a URL names a machine, and the counts of an overlap may be small."""
    if isinstance(value, Mapping):
        return {
            name: None if name in ("recipe", "overlap", "url") else _without_paths(each, name)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_without_paths(each) for each in value]
    if isinstance(value, str) and key in _PATH_KEYS:
        return PurePath(value).name
    if (
        isinstance(value, str)
        and key in ("name", "bertscore_model")
        and (PurePath(value).is_absolute() or ".py:" in value)
    ):
        return PurePath(value).name
    return value
