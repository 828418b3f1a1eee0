"""A user's table of variants, keyed by case."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from genfair.data import names
from genfair.data.columns import required_ids
from genfair.data.limits import MAX_LABEL_CHARACTERS
from genfair.data.tables import Table
from genfair.errors import InputError, suggest
from genfair.fairness.inputs import Bools
from genfair.report.wording import plural
from genfair.robustness.cells import curated_rows, spelling
from genfair.robustness.pairs import Pairing, VariantPair
from genfair.robustness.plan import PriorityPlan


@dataclass(frozen=True)
class Variants:
    """For each row of `table`: the id of its case, and which variant of it this is."""

    table: Table
    ids: list[str]
    labels: list[str]
    curated: Bools

    @classmethod
    def of(cls, table: Table, id_columns: Sequence[str], label_column: str) -> Self:
        remedy = "Name the column that a case's variants share with --id."
        parts = [required_ids(table, table.require(name, remedy)) for name in id_columns]
        column = table.require(label_column, "Name the column that tells the variants apart with --variant.")
        labels = required_ids(table, column)
        ids = ["+".join(own) for own in zip(*parts, strict=True)]
        return cls(table, ids, labels, curated_rows(table))

    def rows(self, label: str, origin: str) -> list[int]:
        wanted = {own for own in set(self.labels) if spelling(own) == spelling(label)}
        if not wanted:
            # A column that was named by mistake may hold patient text.
            known = sorted(set(self.labels))
            are_names = all(len(own) <= MAX_LABEL_CHARACTERS and names.could_be_name(own) for own in known)
            advice = suggest(label, known) if are_names and len(known) <= 30 else "Check --variant."
            raise InputError(f"{origin}: {self.table.name} has no variant '{label}'. {advice}")
        return [row for row, own in enumerate(self.labels) if own in wanted]

    def pair(self, plan: PriorityPlan, cases: Table, curated: Bools) -> Pairing:
        """Each variant with its case. `before` is a row of `cases`, and `after` a row of this table."""
        pairing = Pairing(plan, plan.scope(cases))
        case_of = {id_: case for case, id_ in enumerate(cases.text("id"))}
        # Only its own row can say whether a variant without a case was asked about.
        within = plan.within(self.table) if all(map(self.table.find, plan.priority.where)) else None
        for label in {spelling(label): label for label in plan.priority.variant}.values():
            rows, lacking = self.rows(label, plan.origin), pairing.scope.copy()
            for row in rows:
                case = case_of.get(self.ids[row])
                if case is None and (within is None or within[row]):
                    pairing.omit(self.curated[row], "unpaired", "the variant has no original")
                elif case is not None and pairing.scope[case]:
                    pairing.pairs.append(
                        VariantPair(case, label, case, row, bool(curated[case] | self.curated[row]))
                    )
                    lacking[case] = False
            for is_curated in curated[lacking] | self.curated[rows].all():
                pairing.omit(is_curated, "unpaired", "the case lacks the variant")
        return pairing

    def warnings(self, plans: Sequence[PriorityPlan], *originals: str) -> Iterator[str]:
        """Of rows that may be meant so, or may be mistyped or written twice."""
        named = {spelling(label) for plan in plans for label in (*plan.priority.variant, *originals)}
        labels = list(map(spelling, self.labels))
        if idle := [row for row, label in enumerate(labels) if label not in named]:
            yield (
                f"No priority names the variant of {plural(len(idle), 'row')}, first at "
                f"{self.table.where(idle[0])}. Check its spelling, if it was to be tested."
            )
        counts = Counter(keys := list(zip(self.ids, labels, strict=True)))
        if repeated := [row for row, key in enumerate(keys) if counts[key] > 1 and key[1] in named]:
            yield (
                f"Some cases have one variant several times, first at {self.table.where(repeated[0])}. Each "
                "of those rows makes a pair."
            )
