"""The examples on which a study is judged: the test or validation rows of all its folds, pooled."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from genfair.auditing.case_mix import strata_of
from genfair.auditing.cohort import Cohort
from genfair.auditing.scoring import TableScorer
from genfair.auditing.views.metrics import recorded_metrics
from genfair.auditing.warnings import about_cohort, from_reading
from genfair.config.audit import AuditSettings
from genfair.data.examples import recipe_examples, take_split
from genfair.data.groups import Grouping, columns_of, message_for_recipe
from genfair.data.splits import SPLITS, leaks
from genfair.data.tables import Table, concat, read_table, table_hash
from genfair.errors import InputError
from genfair.fairness import Scale
from genfair.fairness.inputs import Bools, Ints
from genfair.files import content_hash, read_json, write_text
from genfair.metrics.metric import Metric
from genfair.metrics.registry import BUILT_IN
from genfair.metrics.scorer import describe, scale_of
from genfair.progress import log
from genfair.runs.result import FORMAT
from genfair.studies.plan import Fold, Job, StudyPlan

# The keys of `audit` that are applied to the examples. The others need only scores.
_READ_EXAMPLES = {"by", "cluster", "adjust", "labeler", "uncertain", "bertscore_model"}


@dataclass(frozen=True, eq=False)
class Sample:
    """It is read from the examples. Where they are absent, `load` gives all of it but texts and `splits`."""

    split: str
    cohort: Cohort
    folds: list[Fold]
    """The fold of each row."""
    splits: dict[Fold, dict[str, Table]]
    strata: Ints | None
    data_hashes: dict[Fold, str]
    """For each fold, a hash of all that its models read and are judged against."""
    metrics: dict[str, Metric]
    provenance: dict[str, Any]
    constant_output: dict[str, float]
    warnings: list[str]

    @classmethod
    def read(cls, plan: StudyPlan, split: str) -> Self:
        splits, data_hashes = {}, {}
        for fold in plan.folds:
            recipe = plan.trials(Job(plan.baseline, fold, plan.seeds[0]))[0]
            examples = recipe_examples(recipe, recipe.data.path)
            splits[fold] = own = {name: take_split(examples, name, recipe.data) for name in SPLITS}
            data_hashes[fold] = table_hash(concat([*own.values()]), ("id", "source", "reference", "split"))
        fold_of = _assign_folds({fold: own[split].text("id") for fold, own in splits.items()})
        table = rows_by_id(concat([own[split] for own in splits.values()]), list(fold_of))
        try:
            with from_reading(plan.audit) as warnings:
                cohort = Cohort.of(table, plan.audit)
        except InputError as error:
            raise InputError(f"{plan.path}: {message_for_recipe(error, 'audit.by')}") from None
        scorer = TableScorer(table, plan.audit)
        return cls(
            split=split,
            cohort=cohort,
            folds=list(fold_of.values()),
            splits=splits,
            strata=strata_of(table, scorer.tools),
            data_hashes=data_hashes,
            metrics=scorer.metrics,
            provenance=scorer.provenance(),
            constant_output=scorer.constant_output,
            warnings=[
                *_about_leaks(splits, plan.audit.cluster),
                *warnings,
                *about_cohort(cohort, scorer, None),
            ],
        )

    def rows(self, *folds: Fold) -> Bools:
        return np.array([fold in folds for fold in self.folds])

    @property
    def identities(self) -> dict[str, Any]:
        """For each metric, what its scores depend on beside the texts."""
        return {name: each["identity"] for name, each in self.provenance["metrics"].items()}

    def groups_hash(self) -> str:
        """A hash of the columns that stand beside a run's scores."""
        strata = None if self.strata is None else self.strata.tolist()
        labels = {name: self.cohort.labels(name) for name in self.cohort.groupings}
        return content_hash([self.cohort.cluster_column, self.cohort.clusters.tolist(), labels, strata])

    def labels_hash(self, fold: Fold, by: str | None) -> str | None:
        """A hash of the group labels that a baseline sees in training."""
        rows = self.splits[fold]["train"]
        return by and table_hash(rows, ("id", *filter(None, map(rows.find, columns_of(by)))))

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
            "tools": self.provenance,
            "constant_output": self.constant_output,
            "warnings": self.warnings,
            "cluster_column": self.cohort.cluster_column,
            "ids": self.cohort.table.text("id"),
            "folds": self.folds,
            "clusters": self.cohort.clusters.tolist(),
            "strata": None if self.strata is None else self.strata.tolist(),
            "groupings": groupings,
        }
        # Each key has one line. In indented JSON, each row would take several.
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
            metrics, provenance = _stored_metrics(saved["tools"], plan.audit)
            return cls(
                split=split,
                cohort=_stored_cohort(saved),
                folds=saved["folds"],
                splits={},
                strata=None if saved["strata"] is None else np.array(saved["strata"], np.intp),
                data_hashes=dict(saved["data_hashes"]),
                metrics=metrics,
                provenance=provenance,
                constant_output={
                    name: best for name, best in saved["constant_output"].items() if name in metrics
                },
                warnings=saved["warnings"],
            )
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, IndexError, AttributeError):
            raise InputError(
                f"{path} is not as it was written. Restore it, or put the examples at {plan.data_path}."
            ) from None


def rows_by_id(table: Table, ids: list[str]) -> Table:
    row_of = {id_: row for row, id_ in enumerate(table.text("id"))}
    return table.take([row_of[id_] for id_ in ids])


def _assign_folds(ids: Mapping[Fold, list[str]]) -> dict[str, Fold]:
    """A row that validates several folds counts in the one with the fewest so far, so none is empty."""
    choices = defaultdict(list)
    for fold, own in ids.items():
        for id_ in own:
            choices[id_].append(fold)
    fold_of, counts = {}, dict.fromkeys(ids, 0)
    for id_ in sorted(choices):
        fold_of[id_] = min(choices[id_], key=counts.__getitem__)
        counts[fold_of[id_]] += 1
    return fold_of


def _about_leaks(splits: Mapping[Fold, dict[str, Table]], column: str | None) -> Iterator[str]:
    """Splits know patients by their usual columns alone, and each run checks those for itself."""
    pairs = (concat([own["train"], own["test"]]) for own in splits.values())
    if column and (shared := max(leaks(rows, column).patients for rows in pairs)):
        message = (
            f"Up to {shared:,} of a run's test patients, by '{column}', are also in its training, so the "
            "scores will be too high. Name that column patient_id: folds then keep a patient's rows together."
        )
        log.warning("%s", message)  # Now too, before the hours of training.
        yield message


def _settings(plan: StudyPlan) -> dict[str, Any]:
    audit = plan.audit.model_dump(mode="json", include=_READ_EXAMPLES)
    return {f"audit.{key}": value for key, value in audit.items()} | {"folds": len(plan.folds)}


def _stored_metrics(stored: dict[str, Any], audit: AuditSettings) -> tuple[dict[str, Metric], dict[str, Any]]:
    """The metrics and their provenance. Stored scores can be read without importing a user's code."""
    metrics, described = {}, {}
    for name, was in recorded_metrics({"metric": audit.all_metrics, "score": []}, stored).items():
        if was.source:
            scale = Scale(
                was.lower_is_better, (was.range[0], was.range[1]) if was.range else None, was.margin
            )
            metric = Metric(name, was.label, was.description, lambda *_: {}, scale=scale, source=was.source)
        else:
            metric = BUILT_IN[name]
        metrics[name] = replace(metric, scale=scale_of(metric, audit))
        described[name] = describe(metrics[name], was.identity)
    return metrics, stored | {"metrics": described}


def _stored_cohort(saved: dict[str, Any]) -> Cohort:
    groupings = {}
    for name, each in saved["groupings"].items():
        members = np.zeros((len(saved["ids"]), len(each["labels"])), bool)
        for group, rows in enumerate(each["members"]):
            members[rows, group] = True
        parts = tuple(map(tuple, each["parts"]))
        groupings[name] = Grouping(tuple(each["labels"]), members, each["name"], parts, each["merged"])
    table = read_table(pd.DataFrame({"id": saved["ids"]}))
    return Cohort(table, groupings, saved["cluster_column"], np.array(saved["clusters"], np.intp))
