"""A study's examples, split for each fold, and the sample that their held-out rows make."""

from dataclasses import dataclass
from typing import Self

from genfair.data.splits import SPLITS
from genfair.data.tables import Table, concat
from genfair.workflows.auditing.cohort import Cohort
from genfair.workflows.auditing.constant import best_constant_scores
from genfair.workflows.auditing.scoring import Scorer
from genfair.workflows.auditing.warnings import about_cohort, logged_warnings
from genfair.workflows.predict import table_hash
from genfair.workflows.study.plan import Fold, Plan
from genfair.workflows.study.sample import Sample
from genfair.workflows.train.inputs import recipe_examples, take_split


@dataclass(frozen=True)
class Examples:
    splits: dict[Fold, dict[str, Table]]
    held_out: Table
    """The sample's rows, with their texts."""
    sample: Sample

    @classmethod
    def read(cls, plan: Plan, split: str) -> Self:
        splits = {fold: _read_fold(plan, fold) for fold in plan.folds}
        # A row that validates several folds counts in the first.
        home = {id_: fold for fold in plan.folds[::-1] for id_ in splits[fold][split].text("id")}
        pooled = concat([each[split] for each in splits.values()])
        place = {id_: row for row, id_ in enumerate(pooled.text("id"))}
        table = pooled.take([place[id_] for id_ in sorted(home)])
        with logged_warnings(plan.audit) as logged:
            cohort = Cohort.of(table, plan.audit)
        scorer = Scorer(table, plan.audit)
        sample = Sample(
            split=split,
            cohort=cohort,
            folds=[home[id_] for id_ in sorted(home)],
            strata=scorer.strata(),
            data_hashes={fold: _hash(own) for fold, own in splits.items()},
            tools=scorer.tools(),
            constant_output=(
                best_constant_scores(scorer.references, scorer.rouge_kinds) if scorer.rouge_kinds else {}
            ),
            warnings=[*logged, *about_cohort(cohort, scorer, None)],
        )
        return cls(splits, table, sample)


def _read_fold(plan: Plan, fold: Fold) -> dict[str, Table]:
    recipe = plan.in_fold(plan.baseline.trials[0], fold)
    table = recipe_examples(recipe, recipe.data.path)
    return {name: take_split(table, name, recipe.data) for name in SPLITS}


def _hash(splits: dict[str, Table]) -> str:
    return table_hash(concat(list(splits.values())), ("id", "source", "reference", "split"))
