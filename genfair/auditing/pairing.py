"""Lining up several systems' predictions, example by example."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genfair.auditing.cohort import Cohort, as_bits, groupings_of
from genfair.config.audit import AuditSettings
from genfair.data.groups import cluster_ids, columns_of, group_rows
from genfair.data.tables import Table, concat
from genfair.errors import InputError


def align(tables: Sequence[Table], *, common: bool) -> list[Table]:
    """The rows that all tables have, in one order. Unless `common`, they must all have the same."""
    ids = [table.text("id") for table in tables]
    shared = set(ids[0]).intersection(*ids[1:])
    if not shared:
        raise InputError(
            "The files have no id in common. Check that they cover the same examples and spell their ids "
            "alike."
        )
    for table, own in zip(tables, ids, strict=True):
        if len(own) > len(shared) and not common:
            position = next(position for position, name in enumerate(own) if name not in shared)
            lacking = next(
                other for other, theirs in zip(tables, ids, strict=True) if own[position] not in theirs
            )
            raise InputError(
                f"{table.where(position)}: this example is not in {lacking.name}, and the files share only "
                f"{len(shared):,} of these {len(own):,}. Predict the same examples, or give --common to "
                "compare on the shared ones."
            )
    order = sorted(shared)
    positions = [{name: position for position, name in enumerate(own)} for own in ids]
    return [
        table.take([place[name] for name in order]) for table, place in zip(tables, positions, strict=True)
    ]


def require_same_examples(cohort: Cohort, other: Table, settings: AuditSettings) -> None:
    """Equal ids must mean equal examples. `other` may lack the columns of groups and patients."""
    first = cohort.table
    differences = {}
    if settings.text_metrics:
        pairs = zip(first.text("reference"), other.text("reference"), strict=True)
        differences["reference"] = np.array([a != b and a.split() != b.split() for a, b in pairs])
    if cohort.cluster_column and other.find(cohort.cluster_column):
        theirs = cluster_ids(other, cohort.cluster_column)[1]
        differences["patient"] = _differ(cohort.clusters, theirs)
    for spec, (name, ours) in zip(settings.by, cohort.groupings.items(), strict=True):
        if all(map(other.find, columns_of(spec))):
            members = group_rows(other, spec).members
            differences[f"group by {name}"] = _differ(as_bits(ours.members), as_bits(members))
    for what, differs in differences.items():
        if differs.any():
            row = int(np.argmax(differs))
            raise InputError(
                f"{other.where(row)}: its {what} differs from that of {first.where(row)}, which has the "
                "same id. Both sides must describe the same examples. Files without ids are paired by "
                "their order."
            )


def count_dropped(tables: Sequence[Table], kept: Table, settings: AuditSettings) -> dict[str, Any]:
    """The examples that some file lacks, by group."""
    seen, parts = set(kept.text("id")), [kept]
    for table in tables:
        ids = table.text("id")
        if new := [position for position, name in enumerate(ids) if name not in seen]:
            parts.append(table.take(new))
        seen.update(ids)
    attributes = {}
    # Grouped together with the kept rows, so that both have the same labels.
    for name, grouping in groupings_of(concat(parts), settings).items():
        members = grouping.members[len(kept) :]
        attributes[name] = {
            "groups": dict(zip(grouping.names, members.sum(axis=0).tolist(), strict=True)),
            "unknown": int(np.count_nonzero(~members.any(axis=1))),
        }
    return {"rows": len(seen) - len(kept), "attributes": attributes}


def _differ(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Where two labellings part the rows differently, however they spell their labels."""
    return np.asarray(pd.factorize(ours)[0] != pd.factorize(theirs)[0])
