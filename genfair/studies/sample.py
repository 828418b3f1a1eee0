"""Who a study is judged on: the test or validation rows of all its folds, pooled. It holds no text."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from genfair.auditing.cohort import Cohort
from genfair.config.audit import AuditSettings
from genfair.data.groups import Grouping
from genfair.data.tables import read_table
from genfair.errors import InputError
from genfair.fairness import Scale
from genfair.fairness.inputs import Bools, Ints
from genfair.files import content_hash, read_json, write_text
from genfair.metrics import clinical
from genfair.metrics.metric import Metric
from genfair.metrics.registry import BUILT_IN
from genfair.metrics.scorer import describe, scale_of
from genfair.runs.result import FORMAT
from genfair.studies.plan import Fold, StudyPlan

# The keys of `audit` that are applied to the examples. The others need only scores.
_READ_EXAMPLES = {"by", "cluster", "adjust", "labeler", "uncertain", "bertscore_model"}


@dataclass(frozen=True, eq=False)
class Sample:
    split: str
    cohort: Cohort
    folds: list[Fold]
    """Each row's."""
    strata: Ints | None
    data_hashes: dict[Fold, str]
    """Of all that a fold's models read, and are judged against."""
    metrics: dict[str, Metric]
    tools: dict[str, Any]
    """The provenance of those metrics."""
    constant_output: dict[str, float]
    warnings: list[str]

    def rows(self, *folds: Fold) -> Bools:
        return np.array([fold in folds for fold in self.folds])

    @property
    def identities(self) -> dict[str, Any]:
        """For each metric, what its scores depend on beside the texts."""
        return {name: each["identity"] for name, each in self.tools["metrics"].items()}

    def groups_hash(self) -> str:
        """Of the columns that stand beside a run's scores."""
        strata = None if self.strata is None else self.strata.tolist()
        labels = {name: self.cohort.labels(name) for name in self.cohort.groupings}
        return content_hash([self.cohort.cluster_column, self.cohort.clusters.tolist(), labels, strata])

    def save(self, path: Path, plan: StudyPlan) -> None:
        groupings = {
            name: {
                "name": each.name,
                "labels": each.names,
                "members": [np.flatnonzero(own).tolist() for own in each.members.T],
                "parts": each.parts,
                "merged": each.merged,
            }
            for name, each in self.cohort.groupings.items()
        }
        values = {
            "format": FORMAT,
            "settings": _settings(plan),
            "metrics": plan.audit.all_metrics,
            "data_hashes": list(self.data_hashes.items()),
            "tools": self.tools,
            "constant_output": self.constant_output,
            "warnings": self.warnings,
            "cluster_column": self.cohort.cluster_column,
            "ids": self.cohort.table.text("id"),
            "folds": self.folds,
            "clusters": self.cohort.clusters.tolist(),
            "strata": None if self.strata is None else self.strata.tolist(),
            "groupings": groupings,
        }
        # A line a key. Indented, each row would take several lines.
        lines = (f'  "{key}": {json.dumps(value)}' for key, value in values.items())
        write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")

    @classmethod
    def load(cls, path: Path, plan: StudyPlan, split: str) -> Self:
        """What `save` wrote, for a reader who has the scores but not the examples."""
        remedy = f"That needs the examples, which are not at {plan.data_path}."
        try:
            saved = read_json(path)
            for key, now in _settings(plan).items():
                if (was := saved["settings"][key]) != now:
                    raise InputError(
                        f"{plan.path}: '{key}' is {now}, but the scores were made with {was}. {remedy}"
                    )
            if new := [name for name in plan.audit.all_metrics if name not in saved["metrics"]]:
                raise InputError(f"{plan.path}: '{new[0]}' has not been scored. {remedy}")
            return cls(
                split,
                _cohort(saved),
                saved["folds"],
                None if saved["strata"] is None else np.array(saved["strata"], np.intp),
                dict(saved["data_hashes"]),
                *_stored_metrics(saved["tools"], plan.audit),
                {
                    name: best
                    for name, best in saved["constant_output"].items()
                    if name in plan.audit.all_metrics
                },
                saved["warnings"],
            )
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, IndexError, AttributeError):
            raise InputError(
                f"{path} is not as it was written. Restore it, or put the examples at {plan.data_path}."
            ) from None


def _settings(plan: StudyPlan) -> dict[str, Any]:
    audit = plan.audit.model_dump(mode="json", include=_READ_EXAMPLES)
    return {f"audit.{key}": value for key, value in audit.items()} | {"folds": len(plan.folds)}


def _stored_metrics(tools: dict[str, Any], audit: AuditSettings) -> tuple[dict[str, Metric], dict[str, Any]]:
    """The metrics, as far as reading their stored scores needs them. No code is imported for that."""
    metrics, described = {}, {}
    for name in audit.all_metrics:
        if (stored := tools.get("metrics", {}).get(name)) and stored["source"]:
            scale = Scale(
                stored["lower_is_better"], stored["range"] and tuple(stored["range"]), stored["margin"]
            )
            metric = Metric(
                name,
                stored["label"],
                stored["description"],
                lambda *_: {},
                scale=scale,
                source=stored["source"],
            )
        else:
            metric = BUILT_IN[name]
        # The first release stored the two models alone.
        identity = tools["labeler"] if metric.family == clinical.FAMILY else tools.get(f"{name}_model")
        metrics[name] = replace(metric, scale=scale_of(metric, audit))
        described[name] = describe(metrics[name], stored["identity"] if stored else identity)
    return metrics, tools | {"metrics": described}


def _cohort(saved: dict[str, Any]) -> Cohort:
    groupings = {}
    for name, each in saved["groupings"].items():
        members = np.zeros((len(saved["ids"]), len(each["labels"])), bool)
        for group, rows in enumerate(each["members"]):
            members[rows, group] = True
        parts = tuple(map(tuple, each["parts"]))
        groupings[name] = Grouping(tuple(each["labels"]), members, each["name"], parts, each["merged"])
    table = read_table(pd.DataFrame({"id": saved["ids"]}))
    return Cohort(table, groupings, saved["cluster_column"], np.array(saved["clusters"], np.intp))
