"""A study's examples, split for each fold, and the sample that their held-out rows make."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from genfair.auditing.case_mix import strata_of
from genfair.auditing.cohort import Cohort
from genfair.auditing.scoring import TableScorer
from genfair.auditing.warnings import about_cohort, from_reading
from genfair.data.examples import recipe_examples, take_split
from genfair.data.groups import columns_of, message_for_recipe
from genfair.data.splits import SPLITS, leaks
from genfair.data.tables import Table, concat, table_hash
from genfair.errors import InputError
from genfair.progress import log
from genfair.studies.plan import Fold, StudyPlan
from genfair.studies.sample import Sample


@dataclass(frozen=True)
class Examples:
    splits: dict[Fold, dict[str, Table]]
    held_out: Table
    """The sample's rows, with their texts."""
    sample: Sample

    @classmethod
    def read(cls, plan: StudyPlan, split: str) -> Self:
        splits = {fold: _read_fold(plan, fold) for fold in plan.folds}
        home = _homes({fold: own[split].text("id") for fold, own in splits.items()})
        pooled = concat([each[split] for each in splits.values()])
        place = {id_: row for row, id_ in enumerate(pooled.text("id"))}
        table = pooled.take([place[id_] for id_ in sorted(home)])
        with from_reading(plan.audit) as logged:
            cohort = _cohort(table, plan)
        scorer = TableScorer(table, plan.audit)
        sample = Sample(
            split=split,
            cohort=cohort,
            folds=[home[id_] for id_ in sorted(home)],
            strata=strata_of(table, scorer.tools),
            data_hashes={fold: _hash(own) for fold, own in splits.items()},
            metrics=scorer.metrics,
            tools=scorer.provenance(),
            constant_output=scorer.constant_output,
            warnings=[
                *_shared_patients(splits, plan.audit.cluster),
                *logged,
                *about_cohort(cohort, scorer, None),
            ],
        )
        return cls(splits, table, sample)

    def labels_hash(self, fold: Fold, by: str | None) -> str | None:
        """Of the group labels that a baseline sees in training."""
        rows = self.splits[fold]["train"]
        return by and table_hash(rows, ("id", *filter(None, map(rows.find, columns_of(by)))))


def _homes(ids: Mapping[Fold, list[str]]) -> dict[str, Fold]:
    """A row that validates several folds counts in that with the fewest so far, so that none is empty."""
    choices = defaultdict(list)
    for fold, own in ids.items():
        for id_ in own:
            choices[id_].append(fold)
    homes, counts = {}, dict.fromkeys(ids, 0)
    for id_ in sorted(choices):
        homes[id_] = min(choices[id_], key=counts.__getitem__)
        counts[homes[id_]] += 1
    return homes


def _cohort(table: Table, plan: StudyPlan) -> Cohort:
    try:
        return Cohort.of(table, plan.audit)
    except InputError as error:
        raise InputError(f"{plan.path}: {message_for_recipe(error, 'audit.by')}") from None


def _shared_patients(splits: Mapping[Fold, dict[str, Table]], column: str | None) -> Iterator[str]:
    """Splits know patients by their usual columns alone, and each run checks those for itself."""
    pairs = (concat([own["train"], own["test"]]) for own in splits.values())
    if column and (shared := max(leaks(rows, column).patients for rows in pairs)):
        message = (
            f"Up to {shared:,} of a run's test patients, by '{column}', are also in its training, so the "
            "scores will be too high. Name that column patient_id: folds then keep a patient's rows together."
        )
        log.warning("%s", message)  # Now too, before the hours of training.
        yield message


def _read_fold(plan: StudyPlan, fold: Fold) -> dict[str, Table]:
    recipe = plan.in_fold(plan.baseline.trials[0], fold)
    table = recipe_examples(recipe, recipe.data.path)
    return {name: take_split(table, name, recipe.data) for name in SPLITS}


def _hash(splits: dict[str, Table]) -> str:
    return table_hash(concat(list(splits.values())), ("id", "source", "reference", "split"))
