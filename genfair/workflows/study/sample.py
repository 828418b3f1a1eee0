"""The examples on which a study is judged: the test or validation rows of all its folds, pooled."""

from functools import cached_property

import numpy as np

from genfair.data.splits import SPLITS
from genfair.data.tables import Table, concat
from genfair.errors import InputError, suggest
from genfair.files import content_hash
from genfair.workflows.audit import check_auditable
from genfair.workflows.auditing.cohort import Cohort
from genfair.workflows.auditing.scoring import Bools, Ints, Scorer
from genfair.workflows.auditing.warnings import logged_warnings
from genfair.workflows.predict import table_hash
from genfair.workflows.study.plan import Fold, Plan
from genfair.workflows.train.inputs import recipe_examples, take_split


class Sample:
    def __init__(self, plan: Plan, split: str) -> None:
        self.split, self._settings = split, plan.audit
        self.splits = {fold: _read_fold(plan, fold) for fold in plan.folds}
        # A row that validates several folds counts in the first.
        home = {id_: fold for fold in plan.folds[::-1] for id_ in self.splits[fold][split].text("id")}
        pooled = concat([each[split] for each in self.splits.values()])
        place = {id_: row for row, id_ in enumerate(pooled.text("id"))}
        self.table = pooled.take([place[id_] for id_ in sorted(home)])
        self._folds = [home[id_] for id_ in sorted(home)]
        self._hashes: dict[Fold, str] = {}
        with logged_warnings(plan.audit) as self.warnings:
            self.cohort = Cohort.of(self.table, plan.audit)
        if (name := plan.settings.primary.attribute) not in self.cohort.groupings:
            raise InputError(
                f"{plan.path}: 'primary.attribute' is '{name}', which 'audit.by' does not name. "
                f"{suggest(name, self.cohort.groupings)}"
            )

    def check(self) -> None:
        """Raise InputError now, and not after hours of work, if outputs could not be scored."""
        check_auditable(self.table, self._settings)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.table, self._settings)

    @cached_property
    def strata(self) -> Ints | None:
        return self.scorer.strata()

    def rows(self, *folds: Fold) -> Bools:
        return np.array([fold in folds for fold in self._folds])

    def groups_hash(self) -> str:
        """Of the columns that stand beside a run's scores."""
        strata = None if self.strata is None else self.strata.tolist()
        labels = {name: self.cohort.labels(name) for name in self.cohort.groupings}
        return content_hash([self.cohort.cluster_column, self.cohort.clusters.tolist(), labels, strata])

    def content_hash(self, fold: Fold) -> str:
        """Of all that a model of this fold reads, and is judged against."""
        if fold not in self._hashes:
            table = concat(list(self.splits[fold].values()))
            self._hashes[fold] = table_hash(table, ("id", "source", "reference", "split"))
        return self._hashes[fold]


def _read_fold(plan: Plan, fold: Fold) -> dict[str, Table]:
    recipe = plan.in_fold(plan.arms[plan.settings.primary.baseline].trials[0], fold)
    table = recipe_examples(recipe, recipe.data.path)
    return {name: take_split(table, name, recipe.data) for name in SPLITS}
